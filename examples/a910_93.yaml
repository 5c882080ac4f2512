# The largest shape that the vendor lists: 48 Atlas 800I A3 nodes.
# Add the `placement` that your cluster supports (docs/placement.md). Without one, `tandem validate`
# notes that nothing keeps an instance's pods in one block.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: deepseek-large
spec:
  scene: a910_93
  image: mindie:tag
  model:
    uri: host:///mnt/weights
    path: deepseek-r1
    expertMapFile: expert_map.json
  maxSeqLen: 134000
  hostLogPath: /var/log/mindie
  prefill:
    replicas: 24
  decode:
    replicas: 6
    podsPerReplica: 4
