# vLLM with NIXL between the roles, whatever the hardware.
name: vllm
engine: vllm
maxSeqLen: 8192
# A first start also compiles the model and captures its graphs.
startupTimeoutSeconds: 1800
vllm:
  kvTransfer: {kv_connector: NixlConnector}
  podAddressVariables: [VLLM_HOST_IP, VLLM_NIXL_SIDE_CHANNEL_HOST]
  podInterfaceVariables: [GLOO_SOCKET_IFNAME]
template:
  spec:
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 16Gi}}
    containers:
      - name: engine
        # vLLM's images are made for root, and keep caches in its home. It gets no capability.
        securityContext:
          runAsNonRoot: false
          runAsUser: 0
          runAsGroup: 0
          readOnlyRootFilesystem: false
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
both:
  parallelism: {tp: 1}
  env:
    # The agent bounds the start. vLLM would give up after ten minutes.
    VLLM_ENGINE_READY_TIMEOUT_S: "86400"
  config:
    # vLLM would start one for each data-parallel rank.
    api-server-count: 1
    max-num-seqs: 128
