# A custom scene: nodes with eight NVIDIA GPUs, each of which runs one rank.
#   tandem plan --scenes examples/scenes/gpu8.yaml -f examples/scenes/gpu8-deployment.yaml
name: gpu8
extends: native
native: {backend: CUDA}
maxSeqLen: 8192
devices:
  resource: nvidia.com/gpu
  perNode: 8
  visibilityVariable: CUDA_VISIBLE_DEVICES
template:
  spec:
    nodeSelector: {nvidia.com/gpu.count: "8"}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
both:
  config: {weightType: f16, deterministic: false}
families:
  generic:
    tiers:
      # Each sequence reserves maxSeqLen tokens of KV cache, so longer ones get a smaller batch.
      8k:
        maxSeqLen: 8192
        both:
          config: {maxBatchSize: 32, maxBatchTokens: 2048}
      32k:
        maxSeqLen: 32768
        both:
          config: {maxBatchSize: 8, maxBatchTokens: 4096}
