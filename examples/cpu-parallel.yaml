# Instances of several ranks. Prefill splits the model between two pods; decode runs two whole
# copies of it in one pod. The KV cache is laid out anew on its way from one to the other.
#   tandem up -f examples/cpu-parallel.yaml
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: smollm-parallel
spec:
  scene: cpu
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  maxSeqLen: 2048
  prefill:
    parallelism: {tp: 2}
    podsPerReplica: 2
    # Under `tandem up` all four ranks share one machine.
    config: {threads: 1}
  decode:
    parallelism: {dp: 2}
    config: {threads: 1}
