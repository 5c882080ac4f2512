# DeepSeek under vLLM on eight Atlas 800I A2 nodes, with W8A8 weights at /mnt/weights/deepseek-r1 on
# each. The image is vllm-ascend's.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: deepseek-vllm
spec:
  scene: a910b
  engine: vllm
  image: vllm-ascend:tag
  model:
    uri: host:///mnt/weights
    path: deepseek-r1
  maxSeqLen: 65536
  prefill:
    replicas: 2
  decode:
    replicas: 1
    podsPerReplica: 4
    config:
      reasoning-parser: deepseek_r1
