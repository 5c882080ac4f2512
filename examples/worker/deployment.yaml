# Runs the rank program of this folder in place of tandem-worker.
#   tandem up -f examples/worker/deployment.yaml
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: checksum
spec:
  scene: cpu
  # Every deployment names a model, and its ranks are given the path. This program ignores it.
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  maxSeqLen: 2048
  prefill:
    workerCommand: [example-worker]
    parallelism: {tp: 2}
  decode:
    workerCommand: [example-worker]
    parallelism: {tp: 2}
