# What the Ascend scenes share.
name: ascend
extends: mindie-server
family: deepseek
maxSeqLen: 18000
# DeepSeek's weights are some 700 GB, and MindIE gives the links between roles 18 minutes more.
startupTimeoutSeconds: 3600
devices:
  resource: huawei.com/Ascend910
  # It takes logical numbers, which count a container's own NPUs from 0.
  visibilityVariable: ASCEND_RT_VISIBLE_DEVICES

template:
  metadata:
    labels: {ring-controller.atlas: ascend-910b}
  spec:
    nodeSelector: {accelerator: huawei-Ascend910}
    securityContext: {supplementalGroups: [1001]}
    volumes:
      - {name: hccn-conf, hostPath: {path: /etc/hccn.conf, type: File}}
      - {name: queue-schedule, hostPath: {path: /var/queue_schedule}}
    containers:
      - name: engine
        volumeMounts:
          - {name: hccn-conf, mountPath: /etc/hccn.conf, readOnly: true}
          - {name: queue-schedule, mountPath: /var/queue_schedule}

engines:
  native:
    native: {backend: CANN}
    maxSeqLen: 4096
    both:
      parallelism: {tp: 1}
      config:
        maxBatchSize: 16
        maxBatchTokens: 2048
        maxQueueSize: 256
        threads: 0
        # Only the CPU's kernels are known to round alike in any batch.
        deterministic: false
        weightType: f16
  mindie:
    template: &vendor-image
      spec:
        volumes:
          # A server maps 656 MiB for each data-parallel rank, and a pod has up to 16.
          - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 16Gi}}
        containers:
          - name: engine
            # The images are made for root, and MindIE must own its install folder and write
            # there. It gets no capability.
            securityContext:
              runAsNonRoot: false
              runAsUser: 0
              runAsGroup: 0
              readOnlyRootFilesystem: false
            volumeMounts:
              - {name: shared-memory, mountPath: /dev/shm}
  vllm:
    family: deepseek
    maxSeqLen: 18000
    startupTimeoutSeconds: 3600
    template: *vendor-image
    vllm:
      # Mooncake takes random ports from 20000, 1000 for each NPU, and Linux from 32768 to 60999.
      kvTransfer: {kv_connector: MooncakeConnectorV1, kv_port: 61000}
      kvNeedsLayouts: true
      podAddressVariables: [VLLM_HOST_IP, HCCL_IF_IP]
      podInterfaceVariables: [GLOO_SOCKET_IFNAME, TP_SOCKET_IFNAME, HCCL_SOCKET_IFNAME]
      environmentScripts:
        - /usr/local/Ascend/ascend-toolkit/set_env.sh
        - /usr/local/Ascend/nnal/atb/set_env.sh
    both:
      env:
        HCCL_BUFFSIZE: "256"
        HCCL_CONNECT_TIMEOUT: "400"
        HCCL_EXEC_TIMEOUT: "204"
        HCCL_OP_EXPANSION_MODE: AIV
        OMP_NUM_THREADS: "10"
        OMP_PROC_BIND: "false"
        PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
        TASK_QUEUE_ENABLE: "1"
        # The agent bounds the start. vLLM would give up after ten minutes.
        VLLM_ENGINE_READY_TIMEOUT_S: "86400"
      # vLLM would start an API server for each data-parallel rank.
      config: {api-server-count: 1, max-num-seqs: 64}
    families:
      # For W8A8 weights with their MTP layer.
      deepseek:
        both:
          config:
            quantization: ascend
            enable-prefix-caching: false
            speculative-config: {method: mtp, num_speculative_tokens: 1}
        prefill:
          parallelism: {dp: 2, tp: 8, ep: auto}
          config:
            enforce-eager: true
            gpu-memory-utilization: 0.9
            max-num-batched-tokens: 16384
            max-num-seqs: 8
        decode:
          parallelism: {dp: auto, ep: auto}
          env: {HCCL_BUFFSIZE: "1200"}
          config:
            api-server-count: 4
            compilation-config: {cudagraph_mode: FULL_DECODE_ONLY}
            gpu-memory-utilization: 0.92
            max-num-batched-tokens: 256
        tiers:
          16k:
            maxSeqLen: 18000
            decode:
              config: {max-num-seqs: 40}
          64k:
            maxSeqLen: 68000
            decode:
              config: {max-num-seqs: 28}
          128k:
            maxSeqLen: 134000
            # One sequence takes most of a rank's KV cache, so steps get less of the memory.
            prefill:
              config: {gpu-memory-utilization: 0.93, max-num-batched-tokens: 1024, max-num-seqs: 1}
            decode:
              config: {gpu-memory-utilization: 0.94, max-num-seqs: 1}

# The rest is for MindIE, the default engine.
both:
  env:
    # Where the image keeps things. Releases from 2026 have MindIE in Python's site-packages.
    CANN_INSTALL_PATH: /usr/local/Ascend
    MIES_INSTALL_PATH: /usr/local/Ascend/mindie/latest/mindie-service
    MINDIE_LLM_HOME_PATH: /usr/local/Ascend/mindie/latest/mindie-llm
    # Logs.
    ASCEND_GLOBAL_EVENT_ENABLE: "1"
    ASCEND_GLOBAL_LOG_LEVEL: "3"
    ASCEND_SLOG_PRINT_TO_STDOUT: "0"
    ASDOPS_LOG_LEVEL: ERROR
    ASDOPS_LOG_TO_STDOUT: "0"
    ATB_LOG_TO_FILE: "0"
    HCCL_ENTRY_LOG_ENABLE: "1"
    MINDIE_LOG_LEVEL: INFO
    MINDIE_LOG_TO_FILE: "1"
    MINDIE_LOG_TO_STDOUT: "1"
    # Collectives.
    HCCL_BUFFSIZE: "120"
    HCCL_CONNECT_TIMEOUT: "7200"
    HCCL_EXEC_TIMEOUT: "60"
    HCCL_RDMA_RETRY_CNT: "7"
    HCCL_RDMA_TIMEOUT: "18"
    # Scheduling and memory.
    DIST_PD_DISAGGREGATION: "1"
    DP_MOVE_UP_ENABLE: "1"
    MINDIE_LLM_CONTINUOUS_BATCHING: "1"
    MINDIE_LLM_RECOMPUTE_THRESHOLD: "0.5"
    NPU_MEMORY_FRACTION: "0.92"
    OMP_NUM_THREADS: "8"
    PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
    TASK_QUEUE_ENABLE: "1"
  config:
    ServerConfig: {tokenTimeout: 60, e2eTimeout: 600}
    BackendConfig:
      tokenizerProcessNumber: 1
      kvPoolConfig: {backend: "", configPath: ""}
      ModelDeployConfig:
        ModelConfig:
          - backendType: atb
            modelInstanceType: Standard
            modelCutPolicy: custom
            trustRemoteCode: false
            cpuMemSize: 5
            npuMemSize: -1
            kv_link_timeout: 1080

prefill:
  env:
    HCCL_OP_EXPANSION_MODE: AIV
    MINDIE_ASYNC_SCHEDULING_ENABLE: "0"
  config:
    ServerConfig: {maxLinkNum: 4096, distDPServerEnabled: false}
    BackendConfig:
      ScheduleConfig: {maxPrefillBatchSize: 16}

decode:
  env:
    ATB_CONTEXT_WORKSPACE_SIZE: "0"
    ATB_CONVERT_NCHW_TO_ND: "1"
    ATB_LAUNCH_KERNEL_WITH_TILING: "1"
    ATB_LAYER_INTERNAL_TENSOR_REUSE: "1"
    ATB_LLM_ENABLE_AUTO_TRANSPOSE: "0"
    ATB_LLM_HCCL_ENABLE: "1"
    DP_PARTITION_UP_ENABLE: "1"
    INF_NAN_MODE_ENABLE: "0"
    MINDIE_ASYNC_SCHEDULING_ENABLE: "1"
  config:
    # One server for each data-parallel rank, wherever the layout allows it.
    ServerConfig: {maxLinkNum: 256, distDPServerEnabled: true, fullTextEnabled: false}
    BackendConfig:
      ScheduleConfig: {maxBatchSize: 64, maxPrefillBatchSize: 4, maxQueueDelayMicroseconds: 5000}
      ModelDeployConfig:
        truncation: false
        ModelConfig: [{kv_trans_timeout: 10}]

families:
  deepseek:
    both:
      config:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              # Multi-token prediction (MTP).
              - plugin_params: '{"plugin_type":"mtp","num_speculative_tokens": 1}'
                models:
                  deepseekv2: {ep_level: 2, kv_cache_options: {enable_nz: true}}
    decode:
      parallelism: {dp: auto, ep: auto}
      config:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              - models:
                  deepseekv2:
                    enable_mlapo_prefetch: true
                    parallel_options: {hccl_moe_tp_buffer: 64}
      expertMapConfig:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              - models:
                  deepseekv2:
                    eplb: {level: 1, num_redundant_experts: 64}
    tiers:
      16k:
        maxSeqLen: 18000
      64k:
        maxSeqLen: 68000
        prefill: &context-parallel
          parallelism: {cp: 2, tp: 8, sp: 8, ep: 16}
      128k:
        maxSeqLen: 134000
        prefill: *context-parallel
        both:
          config:
            BackendConfig:
              ModelDeployConfig:
                # No MTP.
                ModelConfig: [{plugin_params: ""}]
