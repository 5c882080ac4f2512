# A GGUF file that every node has at /mnt/models/model.gguf, readable by user 65532.
# Its three instances ask for 4 CPUs and 8Gi each; lower that, and `threads`, for a small model.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: local-model
spec:
  scene: cpu
  model:
    uri: host:///mnt/models
    path: model.gguf
  maxSeqLen: 2048
  prefill:
    replicas: 1
    config:
      threads: 4
    template: &pod
      spec:
        containers:
          - name: engine
            resources:
              requests: {cpu: 4, memory: 8Gi}
  decode:
    replicas: 2
    config:
      threads: 4
    template: *pod
