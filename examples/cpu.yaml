# A small chat model from the Hugging Face hub. It needs no accelerator.
#   tandem up -f examples/cpu.yaml       on this machine
#   kubectl apply -f examples/cpu.yaml   in a cluster whose pods can reach the hub
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: smollm
spec:
  scene: cpu
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  maxSeqLen: 2048
  prefill:
    replicas: 1
  decode:
    replicas: 1
