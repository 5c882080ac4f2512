# Atlas 800I A2: eight Ascend 910B NPUs a node.
name: a910b
aliases: [910B, 800I_A2]
extends: ascend
devices: {perNode: 8}
template:
  spec:
    nodeSelector: {accelerator-type: module-910b-8}
engines:
  vllm:
    families:
      deepseek:
        decode: {podsPerReplica: 4, usualPodsPerReplica: [4, 8]}
mindie:
  userConfig:
    deploy_config: {hardware_type: 800I_A2, mindie_env_path: ./conf/mindie_env.json}

prefill:
  env:
    HCCL_ALGO: level0:NA;level1:pipeline
decode:
  env:
    HCCL_BUFFSIZE: "512"
    # Layered communication: PCIe inside a node, RoCE only between nodes.
    HCCL_INTRA_PCIE_ENABLE: "1"
    HCCL_INTRA_ROCE_ENABLE: "0"

families:
  deepseek:
    prefill:
      config:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              - models:
                  deepseekv2: {ep_level: 1, enable_init_routing_cutoff: false}
    decode:
      podsPerReplica: 4
      usualPodsPerReplica: [4, 8]
      config:
        BackendConfig:
          ModelDeployConfig:
            ModelConfig:
              - models:
                  deepseekv2:
                    parallel_options: {hccl_moe_ep_buffer: 1152}
    tiers:
      16k:
        prefill:
          parallelism: {dp: 2, tp: 8, ep: 4, moeTp: 4}
      64k: &routing-cutoff
        prefill:
          config:
            BackendConfig:
              ModelDeployConfig:
                ModelConfig:
                  - models:
                      deepseekv2: {enable_init_routing_cutoff: true, topk_scaling_factor: 0.25}
      128k: *routing-cutoff
