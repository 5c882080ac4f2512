# DeepSeek on sixteen Atlas 800I A2 nodes, with the weights at /mnt/weights/deepseek-r1 on each.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: deepseek
spec:
  scene: a910b
  image: mindie:tag
  model:
    uri: host:///mnt/weights
    path: deepseek-r1
  maxSeqLen: 68000
  prefill:
    replicas: 4
  decode:
    replicas: 2
    podsPerReplica: 4
