# Fills one node of the scene in gpu8.yaml. The image is Tandem's, built against a llama.cpp with CUDA.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: gpu-chat
spec:
  scene: gpu8
  image: localhost/tandem:cuda
  model:
    uri: pvc://weights
    path: model.gguf
  prefill:
    replicas: 2
  decode:
    replicas: 6
