# What MindIE itself expects, whatever the hardware. A base is not a scene, but a scene may extend it.
name: mindie-server
engine: mindie
mindie:
  # The server wants every one of these in its config.json. A role's settings are laid over them,
  # and Tandem adds the model, the lengths, the devices and TLS.
  serverDefaults:
    Version: 1.0.0
    EnableDynamicAdjustTimeoutConfig: false
    LogConfig: {dynamicLogLevel: "", dynamicLogLevelValidHours: 2, dynamicLogLevelValidTime: ""}
    ServerConfig:
      # MIES_CONTAINER_IP and MIES_CONTAINER_MANAGEMENT_IP take the place of the addresses.
      ipAddress: 127.0.0.1
      managementIpAddress: 127.0.0.2
      allowAllZeroIpListening: false
      port: 1025
      managementPort: 1026
      metricsPort: 1027
      interCommPort: 1121

      openAiSupport: vllm
      fullTextEnabled: false
      maxLinkNum: 1000
      tokenTimeout: 600
      e2eTimeout: 600
      distDPServerEnabled: false
      HealthCheckConfig: {npuUsageThreshold: 0}

      # Splitting a model's layers between sites stays off.
      layerwiseDisaggregated: false
      layerwiseDisaggregatedRoleType: ""
      layerwiseDisaggregatedMasterIpAddress: 127.0.0.3
      layerwiseDisaggregatedSlaveIpAddress: [127.0.0.4]
      layerwiseDisaggregatedDataPort: 10024
      layerwiseDisaggregatedCrtlPort: [10001, 10002]
    BackendConfig:
      backendName: mindieservice_llm_engine
      modelInstanceNumber: 1
      multiNodesInferPort: 1120
      tokenizerProcessNumber: 8
      kvPoolConfig: {backend: "", configPath: ""}
      ModelDeployConfig:
        truncation: 0
        ModelConfig:
          - backendType: atb
            modelInstanceType: Standard
            trustRemoteCode: false
            cpuMemSize: 0
            npuMemSize: -1
      ScheduleConfig:
        templateType: Standard
        templateName: Standard_LLM
        cacheBlockSize: 128
        maxBatchSize: 200
        maxPrefillBatchSize: 50
        maxPreemptCount: 0
        supportSelectBatch: false
        prefillPolicyType: 0
        prefillTimeMsPerReq: 150
        decodePolicyType: 0
        decodeTimeMsPerReq: 50
        maxFirstTokenWaitTime: 2500
        maxQueueDelayMicroseconds: 5000

  # Never rendered. They give the names and types of the settings that may be left out.
  optionalSettings:
    ServerConfig: {maxRequestLength: 40}
    BackendConfig:
      ScheduleConfig: {maxN: 128, dpScheduling: false, maxIterTimes: 1}
      ModelDeployConfig:
        ModelConfig:
          - async_scheduler_wait_time: 120
            modelCutPolicy: custom
            kv_link_timeout: 1080
            kv_trans_timeout: 10
            plugin_params: ""
            models:
              deepseekv2:
                ep_level: 1
                enable_init_routing_cutoff: false
                topk_scaling_factor: 1
                enable_mlapo_prefetch: false
                enable_oproj_prefetch: false
                kv_cache_options: {enable_nz: false}
                eplb: {level: 0, num_redundant_experts: 0}
                parallel_options:
                  dense_mlp_local_tp: 1
                  lm_head_local_tp: 1
                  o_proj_local_tp: 1
                  hccl_moe_ep_buffer: 1
                  hccl_moe_tp_buffer: 1

  # The parts of `tandem render --format mindie-user-config` that no PDDeployment decides.
  userConfig:
    version: v1.0
    deploy_config:
      model_id: ""
      p_instances_scale_num: 0
      d_instances_scale_num: 0
      mindie_host_log_path: /root/log/ascend_log
      controller_backup_cfg: {function_sw: false}
      coordinator_backup_cfg: {function_enable: false}
      deploy_mount_path:
        ms_controller_mount: {}
        ms_coordinator_mount: {}
        prefill_server_mount: {}
        decode_server_mount: {}
    mindie_ms_controller_config:
      deploy_mode: pd_separate
      multi_node_infer_config: {multi_node_infer_enable: true}
      digs_prefill_slo: 1000
      digs_decode_slo: 50
    mindie_ms_coordinator_config:
      request_limit: {max_requests: 10000, single_node_max_requests: 4096}
      exception_config: {schedule_timeout: 600, first_token_timeout: 600, infer_timeout: 3600}
      http_config:
        predict_ip: 127.0.0.1
        manage_ip: 127.0.0.1
        predict_port: "1025"
        manage_port: "1026"
        alarm_port: "1027"
        client_thread_num: 10
        server_thread_num: 10
        http_timeout_seconds: 10
        keep_alive_seconds: 180
