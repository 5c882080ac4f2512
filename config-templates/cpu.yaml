# Any node's CPUs, through llama.cpp. A PDDeployment's own values replace these.
name: cpu
extends: native
families:
  generic:
    # Each slot reserves maxSeqLen tokens of KV cache, so longer sequences get fewer slots.
    tiers:
      4k:
        maxSeqLen: 4096
      16k:
        maxSeqLen: 16384
        both:
          config: {maxBatchSize: 4}
        # Two ranks share a long prompt's work. More would need more KV heads than small models have.
        prefill: &split
          parallelism: {tp: 2}
        # Two groups make up for the slots, and exchange nothing for each token.
        decode: &doubled
          parallelism: {dp: 2}
      64k:
        maxSeqLen: 65536
        both:
          config: {maxBatchSize: 2}
        prefill: *split
        decode: *doubled
      1m:
        maxSeqLen: 1048576
        both:
          config: {maxBatchSize: 1}
        prefill: *split
        decode: *doubled
