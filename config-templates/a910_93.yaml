# Atlas 800I A3: sixteen Ascend 910-93 NPUs a node.
name: a910_93
aliases: [910-93, 800I_A3]
extends: ascend
devices:
  perNode: 16
  # Makes each instance one logical super pod.
  worldSizeAnnotation: sp-block
template:
  metadata:
    # Volcano's Ascend plugin fills blocks in this order, and would otherwise draw one at random.
    annotations: {hccl/rankIndex: $(TANDEM_MEMBER)}
  spec:
    nodeSelector: {accelerator-type: module-a3-16}
engines:
  vllm:
    families:
      deepseek:
        decode: {podsPerReplica: 2, usualPodsPerReplica: [2, 4, 8]}
mindie:
  ccae: true
  superPods: true
  userConfig:
    deploy_config:
      hardware_type: 800I_A3
      mindie_env_path: ./conf/mindie_env_a3.json
      fault_recovery_func_dict: {lingqu_link: true}

both:
  env:
    ATB_WORKSPACE_MEM_ALLOC_ALG_TYPE: "3"
    HCCL_INTRA_PCIE_ENABLE: "0"
    HCCL_INTRA_ROCE_ENABLE: "0"
    HCCL_OP_RETRY_ENABLE: "L0:0, L1:0, L2:0"
    SAVE_CORE_DUMP_FILE_ENABLE: "0"
prefill:
  config:
    BackendConfig:
      ScheduleConfig: {dpScheduling: true}
decode:
  env:
    HCCL_BUFFSIZE: "4096"

families:
  deepseek:
    decode:
      podsPerReplica: 4
      usualPodsPerReplica: [2, 4, 8]
      config:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              - models:
                  deepseekv2:
                    enable_oproj_prefetch: true
                    parallel_options:
                      hccl_moe_ep_buffer: 4096
                      lm_head_local_tp: 16
                      o_proj_local_tp: 2
    tiers:
      16k:
        prefill:
          parallelism: {dp: 2, tp: 8, ep: 16}
