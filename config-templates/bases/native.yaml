# The native engine's defaults, whatever the hardware.
name: native
engine: native
maxSeqLen: 2048
both:
  parallelism: {tp: 1}
  config:
    maxBatchSize: 8
    maxBatchTokens: 512
    maxQueueSize: 256
    threads: 0
    deterministic: true
    weightType: f32
prefill:
  config:
    prefixCacheTokens: 16384
