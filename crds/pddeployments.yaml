# operator/api checks the same fields and bounds; operator/api/crd_test.cc keeps the two in step.
# There are no defaults here, so a stored spec stays as its author wrote it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pddeployments.serving.tandem.dev
spec:
  group: serving.tandem.dev
  scope: Namespaced
  names:
    kind: PDDeployment
    listKind: PDDeploymentList
    plural: pddeployments
    singular: pddeployment
    shortNames: [pdd]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Prefill
          type: integer
          description: Ready prefill instances.
          jsonPath: .status.prefill.readyReplicas
        - name: Decode
          type: integer
          description: Ready decode instances.
          jsonPath: .status.decode.readyReplicas
        - name: URL
          type: string
          jsonPath: .status.url
        - name: Model
          type: string
          priority: 1
          jsonPath: .spec.model.uri
        - name: Revision
          type: string
          priority: 1
          jsonPath: .status.revision
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A language model served behind an OpenAI-compatible endpoint, with prefill and decode
            on separate instances.
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.size() <= 40
              message: metadata.name may have at most 40 characters, since pod names begin with it
            - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: >-
                metadata.name must start with a letter and have only lower-case letters, digits
                and '-', since Service names begin with it
          properties:
            apiVersion:
              type: string
              description: serving.tandem.dev/v1alpha1.
            kind:
              type: string
              description: PDDeployment.
            metadata:
              type: object
            spec:
              type: object
              description: What to serve, and on how many instances.
              required: [scene, model]
              x-kubernetes-validations:
                - rule: >-
                    !has(self.prefill) || !has(self.prefill.config) ||
                    !has(self.prefill.config.maxBatchSize) ||
                    !has(self.decode) || !has(self.decode.config) ||
                    !has(self.decode.config.maxBatchSize) ||
                    self.prefill.config.maxBatchSize == self.decode.config.maxBatchSize
                  message: prefill and decode must have the same config.maxBatchSize
                - rule: >-
                    !has(self.prefill) || !has(self.prefill.config) ||
                    !has(self.prefill.config.kvCacheTokens) ||
                    !has(self.decode) || !has(self.decode.config) ||
                    !has(self.decode.config.kvCacheTokens) ||
                    self.prefill.config.kvCacheTokens == self.decode.config.kvCacheTokens
                  message: prefill and decode must have the same config.kvCacheTokens
                - rule: >-
                    !has(self.prefill) || !has(self.prefill.config) ||
                    !has(self.prefill.config.deterministic) ||
                    !has(self.decode) || !has(self.decode.config) ||
                    !has(self.decode.config.deterministic) ||
                    self.prefill.config.deterministic == self.decode.config.deterministic
                  message: prefill and decode must have the same config.deterministic
                - rule: >-
                    !has(self.prefill) || !has(self.prefill.config) ||
                    !has(self.prefill.config.weightType) ||
                    !has(self.decode) || !has(self.decode.config) ||
                    !has(self.decode.config.weightType) ||
                    self.prefill.config.weightType == self.decode.config.weightType
                  message: prefill and decode must have the same config.weightType
                - rule: >-
                    !has(self.decode) || !has(self.decode.parallelism) ||
                    self.decode.parallelism.?cp.orValue(1) == 1
                  message: decode.parallelism.cp must be 1, since only prefill reads a prompt
                - rule: >-
                    self.?engine.orValue('') != 'native' && self.scene != 'cpu' ||
                    [self.?prefill.?parallelism.?cp.orValue(1), self.?decode.?parallelism.?cp.orValue(1),
                     self.?prefill.?parallelism.?sp.orValue(1), self.?decode.?parallelism.?sp.orValue(1),
                     self.?prefill.?parallelism.?pp.orValue(1), self.?decode.?parallelism.?pp.orValue(1)]
                    .max() == 1
                  message: the native engine has no cp, sp or pp; remove them, and raise tp or dp
              properties:
                scene:
                  type: string
                  description: >-
                    The kind of hardware, which supplies the defaults: a910b, a910_93, cpu, or a
                    custom scene that the operator has been given.
                  maxLength: 63
                engine:
                  type: string
                  description: What runs the model, of those that the scene offers. Defaults to its first.
                  enum: [native, mindie, vllm]
                image:
                  type: string
                  description: >-
                    The image of the prefill and decode containers. MindIE and vLLM need one, as does
                    the native engine on accelerators. On CPUs it defaults to Tandem's own. The
                    native engine needs tandem-worker and tandem-model on the image's PATH.
                  maxLength: 512
                model:
                  type: object
                  description: The weights, and the name that clients ask for.
                  required: [uri]
                  x-kubernetes-validations:
                    - rule: "!has(self.tokenSecretName) || self.uri.startsWith('hf://')"
                      message: tokenSecretName applies only to an hf:// model
                    - rule: >-
                        !has(self.cacheClaimName) || self.uri.startsWith('hf://') ||
                        (has(self.path) && self.path != '' ? self.path : self.uri)
                        .matches('[.](tgz|tar([.](gz|bz2|xz))?)$')
                      message: cacheClaimName applies only to an hf:// model or a tar package
                  properties:
                    uri:
                      type: string
                      description: >-
                        Where the weights are: host:///FOLDER or host:///FOLDER/FILE.gguf on every
                        node, pvc://CLAIM, or hf://ORG/NAME on the Hugging Face hub.
                      maxLength: 1024
                      x-kubernetes-validations:
                        - rule: self.matches('^(host:///|pvc://|hf://).+')
                          message: must be host:///FOLDER, pvc://CLAIM or hf://ORG/NAME
                        - rule: "!self.matches('/[.][.](/|$)')"
                          message: may not contain '..'
                    path:
                      type: string
                      description: >-
                        A GGUF file, a checkpoint folder or a tar package inside the uri. Defaults to
                        all of it.
                      maxLength: 1024
                      x-kubernetes-validations: &inside-volume
                        - rule: "!self.startsWith('/') && !self.matches('(^|/)[.][.](/|$)')"
                          message: may not leave its volume; give a relative path without '..'
                    expertMapFile:
                      type: string
                      description: A file inside the uri that places experts on decode's devices.
                      maxLength: 1024
                      x-kubernetes-validations: *inside-volume
                    family:
                      type: string
                      description: >-
                        Which of the scene's tables apply: deepseek, the default for MindIE and vLLM
                        on Ascend, or generic, for which they need each role's parallelism there.
                      maxLength: 63
                    name:
                      type: string
                      description: The model name that clients use. Defaults to metadata.name.
                      maxLength: 253
                    revision:
                      type: string
                      description: >-
                        For hf://, the branch, tag or commit to fetch. For a volume, any text;
                        change it to restart on weights that were replaced in place.
                      maxLength: 253
                    tokenSecretName:
                      type: string
                      description: For hf://, a Secret that has the hub token under the key "token".
                      maxLength: 253
                    cacheClaimName:
                      type: string
                      description: >-
                        For hf:// or a tar package, a PersistentVolumeClaim that keeps what is
                        downloaded, unpacked and converted. All prefill and decode pods mount it.
                        Without it, each new pod does that for itself.
                      maxLength: 253
                    adapters:
                      type: array
                      description: >-
                        LoRA adapters, for the native engine. An edit restarts nothing, and a
                        request keeps those that it began with.
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        description: One adapter.
                        required: [name, path]
                        properties:
                          name:
                            type: string
                            description: The model name by which clients ask for it.
                            minLength: 1
                            maxLength: 253
                          path:
                            type: string
                            description: >-
                              Its GGUF file inside the uri, or for hf:// inside cacheClaimName.
                            minLength: 1
                            maxLength: 1024
                            x-kubernetes-validations: *inside-volume
                          scale:
                            type: number
                            description: Multiplies its effect. Defaults to 1.
                            minimum: -100
                            maximum: 100
                          merge:
                            type: boolean
                            description: >-
                              Whether it also applies to requests for the model's own name, on top
                              of the others that do.
                maxSeqLen:
                  type: integer
                  description: >-
                    The most tokens in a prompt and its answer together, up to the length that the
                    model was trained for. Picks the scene's smallest tier that holds it. Defaults to
                    the scene's.
                  minimum: 16
                  maximum: 1048576
                prefill:
                  type: object
                  description: The instances that read prompts.
                  x-kubernetes-validations: &role-rules
                    - rule: >-
                        !has(self.parallelism) ||
                        !has(self.podsPerReplica) || !has(self.ranksPerPod) ||
                        !(has(self.parallelism.dp) || has(self.parallelism.tp)) ||
                        self.parallelism.?dp.orValue(1) * self.parallelism.?cp.orValue(1) *
                        self.parallelism.?tp.orValue(1) * self.parallelism.?pp.orValue(1) ==
                        self.podsPerReplica * self.ranksPerPod
                      fieldPath: .parallelism
                      messageExpression: >-
                        'dp %d x cp %d x tp %d x pp %d must equal podsPerReplica %d x
                        ranksPerPod %d = %d; tandem validate offers the nearest values'
                        .format([self.parallelism.?dp.orValue(1), self.parallelism.?cp.orValue(1),
                        self.parallelism.?tp.orValue(1), self.parallelism.?pp.orValue(1),
                        self.podsPerReplica, self.ranksPerPod, self.podsPerReplica * self.ranksPerPod])
                    - rule: self.?replicas.orValue(1) * self.?podsPerReplica.orValue(1) <= 1000
                      fieldPath: .replicas
                      messageExpression: >-
                        'replicas %d x podsPerReplica %d is more than 1000 pods; set it to %d or less'
                        .format([self.replicas, self.podsPerReplica, 1000 / self.podsPerReplica])
                  properties: &role
                    replicas: &replicas
                      type: integer
                      description: >-
                        How many to run. Without it there is one router, and a PDScaler called
                        NAME-ROLE holds the count of prefill or decode.
                      minimum: 0
                      maximum: 1000
                    podsPerReplica:
                      type: integer
                      description: Pods in one instance. Defaults to what scene and parallelism need.
                      minimum: 1
                      maximum: 64
                    ranksPerPod:
                      type: integer
                      description: >-
                        Ranks in one pod, each with a device if the scene has any. Defaults to a
                        node's devices, or fewer if the instance needs fewer; on CPUs, to all ranks.
                      minimum: 1
                      maximum: 64
                    parallelism:
                      type: object
                      description: >-
                        How an instance's ranks divide the work. Replaces the tier's whole.
                        dp x cp x tp x pp must be podsPerReplica x ranksPerPod.
                      x-kubernetes-validations:
                        - rule: self.?cp.orValue(1) == 1 || self.?dp.orValue(1) == 1
                          messageExpression: >-
                            'cp %d needs dp 1, not dp %d; use cp %d with dp 1, or cp 1 with dp %d'
                            .format([self.cp, self.dp, self.cp * self.dp, self.cp * self.dp])
                        - rule: self.?cp.orValue(1) == 1 || self.?sp.orValue(1) > 1
                          message: cp above 1 needs sp = tp > 1
                        - rule: self.?sp.orValue(1) == 1 || self.sp == self.?tp.orValue(1)
                          messageExpression: >-
                            'sp %d must equal tp %d, or be 1'.format([self.sp, self.?tp.orValue(1)])
                        - rule: >-
                            self.?pp.orValue(1) == 1 || self.?dp.orValue(1) * self.?cp.orValue(1) == 1
                          message: pp above 1 needs dp 1 and cp 1
                        - rule: >-
                            self.?pp.orValue(1) > 1 || !has(self.ep) || !has(self.moeTp) ||
                            self.ep * self.moeTp == self.?tp.orValue(1) ||
                            self.ep * self.moeTp ==
                            self.?dp.orValue(1) * self.?cp.orValue(1) * self.?tp.orValue(1)
                          messageExpression: >-
                            'ep %d x moeTp %d must equal dp %d x cp %d x tp %d, or for the native
                            engine tp alone; leave one of the two out'
                            .format([self.ep, self.moeTp, self.?dp.orValue(1), self.?cp.orValue(1),
                            self.?tp.orValue(1)])
                      properties:
                        dp:
                          type: integer
                          description: Data-parallel groups. Defaults to 1.
                          minimum: 1
                          maximum: 512
                        tp:
                          type: integer
                          description: >-
                            Ranks that split each attention layer. Defaults to 1. The native engine
                            takes up to 16.
                          minimum: 1
                          maximum: 512
                        cp:
                          type: integer
                          description: Parts that prefill splits a prompt into. Defaults to 1.
                          minimum: 1
                          maximum: 512
                        sp:
                          type: integer
                          description: Sequence parallelism, 1 or tp. Defaults to 1.
                          minimum: 1
                          maximum: 512
                        pp:
                          type: integer
                          description: Pipeline stages. Defaults to 1.
                          minimum: 1
                          maximum: 512
                        ep:
                          type: integer
                          description: >-
                            Groups that share out the experts. ep x moeTp is all ranks for MindIE,
                            and tp for the native engine. For vLLM, ep is 1 or all ranks.
                          minimum: 1
                          maximum: 512
                        moeTp:
                          type: integer
                          description: Ranks that split each expert.
                          minimum: 1
                          maximum: 512
                    config:
                      type: object
                      description: >-
                        Engine settings, laid over the scene's. Of the fields listed, those that
                        start with a capital are MindIE's, and the rest the native engine's. For
                        vLLM, any flags of "vllm serve", such as {max-num-seqs: 16}.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                        - rule: >-
                            !has(self.maxBatchSize) || !has(self.maxBatchTokens) ||
                            self.maxBatchTokens >= self.maxBatchSize
                          message: maxBatchTokens must be at least maxBatchSize
                        - rule: self.?kvCacheTokens.orValue(0) == 0 || !self.?deterministic.orValue(false)
                          message: kvCacheTokens cannot go with deterministic; set that to false
                      properties:
                        maxBatchSize:
                          type: integer
                          description: >-
                            Sequences that each data-parallel group runs at once. Without
                            kvCacheTokens, each reserves maxSeqLen tokens of KV cache. The same for
                            prefill and decode.
                          minimum: 1
                          maximum: 256
                        maxBatchTokens:
                          type: integer
                          description: Tokens in one step. At least maxBatchSize.
                          minimum: 1
                          maximum: 8192
                        maxQueueSize:
                          type: integer
                          description: Requests that may wait for a place in one instance's batch.
                          minimum: 0
                          maximum: 1024
                        threads:
                          type: integer
                          description: The most compute threads of a rank. 0 means its share of the pod's CPUs.
                          minimum: 0
                          maximum: 512
                        kvCacheTokens:
                          type: integer
                          description: >-
                            Tokens of KV cache that a data-parallel group's sequences share, from
                            maxSeqLen up. 0, the default, gives each sequence its own. The same for
                            prefill and decode.
                          minimum: 0
                          maximum: 268435456
                        prefixCacheTokens:
                          type: integer
                          description: >-
                            For prefill only. Tokens of recent prompts' KV that each data-parallel
                            group keeps in host memory for reuse. 0 keeps none.
                          minimum: 0
                          maximum: 268435456
                        deterministic:
                          type: boolean
                          description: >-
                            Makes an answer independent of the other requests in its batch. The
                            same for prefill and decode.
                        weightType:
                          type: string
                          description: >-
                            The type that a safetensors checkpoint is converted to. A GGUF is used
                            as it is. The same for prefill and decode.
                          enum: [auto, f32, f16, bf16, q8_0]
                        ServerConfig:
                          type: object
                          description: Any part of this section of MindIE's config.json.
                          x-kubernetes-preserve-unknown-fields: true
                        BackendConfig:
                          type: object
                          description: Any part of this section of MindIE's config.json.
                          x-kubernetes-preserve-unknown-fields: true
                        LogConfig:
                          type: object
                          description: Any part of this section of MindIE's config.json.
                          x-kubernetes-preserve-unknown-fields: true
                        EnableDynamicAdjustTimeoutConfig:
                          type: boolean
                          description: The setting of this name in MindIE's config.json.
                    workerCommand:
                      type: array
                      description: >-
                        For the native engine, the program of each rank and its arguments. Defaults
                        to [tandem-worker, serve].
                      minItems: 1
                      maxItems: 64
                      items:
                        type: string
                        description: Literal text; no shell reads it, and $(NAME) is not expanded.
                        maxLength: 4096
                    env:
                      type: array
                      description: >-
                        Environment for the engine and for the step that fetches the model. For
                        valueFrom, use the template.
                      maxItems: 128
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        description: One variable.
                        required: [name]
                        properties:
                          name:
                            type: string
                            description: The variable's name.
                            maxLength: 253
                            pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          value:
                            type: string
                            description: Literal text; $(NAME) is not expanded. Defaults to empty.
                            maxLength: 32768
                    template:
                      type: object
                      description: >-
                        A partial pod template, merged over Tandem's by container name. The
                        container is "engine"; the init containers are "install-agent" and
                        "prepare-model".
                      properties: &template
                        metadata:
                          type: object
                          description: Metadata for the pods.
                          properties:
                            labels:
                              type: object
                              description: More labels for the pods.
                              maxProperties: 64
                              additionalProperties: {type: string, maxLength: 63}
                            annotations:
                              type: object
                              description: Annotations for the pods.
                              maxProperties: 64
                              additionalProperties: {type: string, maxLength: 32768}
                        spec:
                          type: object
                          description: Any part of a pod's spec; see "kubectl explain pod.spec".
                          x-kubernetes-preserve-unknown-fields: true
                decode:
                  type: object
                  description: The instances that generate answers from prefill's KV cache.
                  x-kubernetes-validations: *role-rules
                  properties: *role
                router:
                  type: object
                  description: The OpenAI-compatible front door.
                  properties:
                    replicas: *replicas
                    apiKeySecretName:
                      type: string
                      description: A Secret whose values are bearer keys, one to a line. Each request then needs one.
                      maxLength: 253
                    service:
                      type: object
                      description: The Service NAME-router, which clients connect to.
                      properties:
                        type:
                          type: string
                          description: The Service's type. Defaults to ClusterIP.
                          enum: [ClusterIP, NodePort, LoadBalancer]
                        port:
                          type: integer
                          description: The Service's port. Defaults to 8000.
                          minimum: 1
                          maximum: 65535
                    template:
                      type: object
                      description: >-
                        A partial pod template, merged over Tandem's by container name. The
                        container is "router".
                      properties: *template
                hostLogPath:
                  type: string
                  description: A folder on the node for MindIE's log files. Each pod gets a subfolder.
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: self == '' || self.startsWith('/') && !self.matches('/[.][.](/|$)')
                      message: must be an absolute path without '..'
                networkPolicy:
                  type: object
                  description: A NetworkPolicy that lets only this deployment's pods reach its agents and engines.
                  properties:
                    enabled:
                      type: boolean
                      description: Defaults to false.
                    clientNamespaces:
                      type: array
                      description: The namespaces whose pods may reach the router. Without it, anyone may.
                      maxItems: 64
                      items:
                        type: string
                        description: A namespace's name.
                        maxLength: 63
                tls:
                  type: object
                  description: Certificates. All but mode, management and infer concern only MindIE.
                  properties:
                    mode:
                      type: string
                      description: For traffic between pods. Defaults to Mutual.
                      enum: [Mutual, Disabled]
                    serverLinks:
                      type: string
                      description: Disabled leaves the gRPC links between MindIE's own servers out of mode Mutual.
                      enum: [Mutual, Disabled]
                    management:
                      type: object
                      description: For traffic between pods. Without it, the operator issues certificates.
                      required: [secretName]
                      properties: &channel
                        secretName:
                          type: string
                          description: A Secret with ca.crt, tls.crt and tls.key; with kmc, tls.passwd too.
                          maxLength: 253
                        crl:
                          type: boolean
                          description: Whether the Secret also has a revocation list, as ca.crl.
                    infer:
                      type: object
                      description: The router serves HTTPS with it, as do MindIE's inference ports. The router needs no ca.crt.
                      required: [secretName]
                      properties: *channel
                    metrics:
                      type: object
                      description: For the servers' metrics port.
                      required: [secretName]
                      properties: *channel
                    cluster:
                      type: object
                      description: For MindIE's own controller and ClusterD; reaches no pod.
                      required: [secretName]
                      properties: *channel
                    etcdServer:
                      type: object
                      description: For MindIE's own controller and etcd; reaches no pod.
                      required: [secretName]
                      properties: *channel
                    ccae:
                      type: object
                      description: For MindIE's own controller and CCAE, on a910_93; reaches no pod.
                      required: [secretName]
                      properties: *channel
                    kmc:
                      type: object
                      description: The key stores that unlock encrypted keys.
                      required: [secretName]
                      properties:
                        secretName:
                          type: string
                          description: A Secret with ksfa and ksfb.
                          maxLength: 253
                recovery:
                  type: object
                  description: When a rank counts as failed, and how often it is tried again.
                  properties:
                    startupTimeoutSeconds:
                      type: integer
                      description: >-
                        How long loading the model may take, after any download. Defaults to the
                        scene's: 3600 for MindIE and vLLM on Ascend, and 600 for the native engine.
                      minimum: 1
                      maximum: 86400
                    hangTimeoutSeconds:
                      type: integer
                      description: >-
                        How long a rank that has work may make no progress, and a rank or a pod be
                        silent. Defaults to 60.
                      minimum: 1
                      maximum: 86400
                    maxRestarts:
                      type: integer
                      description: >-
                        How often a data-parallel group is restarted in its pods within
                        windowSeconds of serving. Past that its instance is replaced. Defaults to 5.
                      minimum: 0
                      maximum: 1000
                    windowSeconds:
                      type: integer
                      description: >-
                        How much serving makes a restart or a replacement forgotten. Defaults to 600.
                      minimum: 1
                      maximum: 86400
                    maxReplacements:
                      type: integer
                      description: >-
                        How often in a row a failed instance gets new pods. Past that it is held as
                        it is until "tandem resume". Defaults to 3.
                      minimum: 0
                      maximum: 1000
                    resumeTimeoutSeconds:
                      type: integer
                      description: >-
                        How long a request waits for an instance to recover when no other can take
                        it. Defaults to 60.
                      minimum: 0
                      maximum: 3600
                drainTimeoutSeconds:
                  type: integer
                  description: >-
                    How long a pod that is told to stop may go on with its requests. Defaults to 30.
                  minimum: 0
                  maximum: 3600
                rollout:
                  type: object
                  description: How an edit replaces instances.
                  x-kubernetes-validations:
                    - rule: >-
                        !has(self.maxSurge) || !has(self.maxUnavailable) ||
                        !(string(self.maxSurge) in ['0', '0%']) ||
                        !(string(self.maxUnavailable) in ['0', '0%'])
                      message: maxSurge and maxUnavailable cannot both be 0, or nothing could be replaced
                  properties:
                    maxSurge:
                      x-kubernetes-int-or-string: true
                      description: >-
                        How many instances a role may have beyond its replicas: a number, or a
                        percentage that is rounded up. Defaults to 1.
                      maxLength: 4
                      x-kubernetes-validations: &amount
                        - rule: >-
                            type(self) == int ? self >= 0 && self <= 1000
                            : self.matches('^(100|[1-9]?[0-9])%$')
                          message: must be a number from 0 to 1000, or a percentage such as "25%"
                    maxUnavailable:
                      x-kubernetes-int-or-string: true
                      description: >-
                        How many of a role's replicas may be out of service: a number, or a
                        percentage that is rounded down. Defaults to 0, or to 1 if maxSurge is 0.
                      maxLength: 4
                      x-kubernetes-validations: *amount
                    partition:
                      x-kubernetes-int-or-string: true
                      description: >-
                        How many instances of each role keep their old pods: a number, or a
                        percentage that is rounded up. Defaults to 0.
                      maxLength: 4
                      x-kubernetes-validations: *amount
                    paused:
                      type: boolean
                      description: Holds a rollout where it is. Scaling and repairs go on.
                    progressDeadlineSeconds:
                      type: integer
                      description: >-
                        How long it may take for one more instance to become ready before
                        Progressing turns false. Defaults to recovery.startupTimeoutSeconds + 600.
                      minimum: 1
                      maximum: 604800
                    refresh:
                      type: string
                      description: >-
                        Any text. Change it to render the pods anew, as after an upgrade of the
                        operator.
                      maxLength: 128
                placement:
                  type: object
                  description: Where the pods of one prefill or decode instance may run.
                  properties:
                    gang:
                      type: string
                      description: >-
                        With Volcano, an instance's pods get nodes all together or not at all.
                        Defaults to None.
                      enum: [None, Volcano]
                    topologyKey:
                      type: string
                      description: A node label whose value all of an instance's nodes must share.
                      maxLength: 317
                      pattern: '^(([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$'
            status:
              type: object
              description: What the operator last saw.
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                  description: The metadata.generation that this status describes.
                url:
                  type: string
                  description: The base URL for OpenAI clients inside the cluster.
                  maxLength: 512
                revision:
                  type: string
                  description: The hash of all that prefill and decode must agree on.
                  maxLength: 63
                rendering:
                  type: string
                  description: The ConfigMap that stores the last accepted spec's rendering.
                  maxLength: 63
                templateHashes:
                  type: object
                  description: The template-hash label of the pods that match that rendering.
                  properties:
                    prefill:
                      type: string
                      description: Of prefill pods.
                      maxLength: 63
                    decode:
                      type: string
                      description: Of decode pods.
                      maxLength: 63
                newerRendering:
                  type: boolean
                  description: >-
                    True if this operator would render the spec otherwise than the pods have it.
                    Change rollout.refresh to take that rendering.
                prefill:
                  type: object
                  description: Counts of prefill instances.
                  properties: &counts
                    desiredReplicas: &desired
                      type: integer
                      description: How many the spec or the PDScaler asks for.
                      minimum: 0
                    replicas: &existing
                      type: integer
                      description: How many exist.
                      minimum: 0
                    readyReplicas: &ready
                      type: integer
                      description: How many can serve.
                      minimum: 0
                    updatedReplicas: &updated
                      type: integer
                      description: How many match the current spec.
                      minimum: 0
                    ranks:
                      type: integer
                      description: The ranks of all pods that exist.
                      minimum: 0
                    readyRanks:
                      type: integer
                      description: The ranks that serve.
                      minimum: 0
                decode:
                  type: object
                  description: Counts of decode instances.
                  properties: *counts
                router:
                  type: object
                  description: Counts of routers.
                  properties:
                    desiredReplicas: *desired
                    replicas: *existing
                    readyReplicas: *ready
                    updatedReplicas: *updated
                failures:
                  type: array
                  description: >-
                    The latest 16 failures, and older ones that began a series that is not over.
                    Oldest first. Each is a root cause.
                  maxItems: 32
                  items:
                    type: object
                    description: One failure of a rank or of a pod.
                    properties:
                      time:
                        type: string
                        format: date-time
                        description: When it was noticed.
                      instance:
                        type: string
                        description: The instance's name, which outlasts its pods.
                      pod:
                        type: string
                        description: The pod's name.
                      node:
                        type: string
                        description: The pod's node. Empty if the pod was gone by then.
                      rank:
                        type: integer
                        description: >-
                          The rank that is blamed. If a whole pod failed, its first. A router has
                          none.
                      reason:
                        type: string
                        description: The cause, as one CamelCase word.
                      message:
                        type: string
                        description: The cause, for people.
                      exitCode:
                        type: integer
                        description: Of the rank or the agent; 128 + n after signal n.
                      lastLines:
                        type: array
                        description: What the rank printed last, up to 1000 bytes.
                        items:
                          type: string
                          description: One line.
                      recoveryMilliseconds:
                        type: integer
                        format: int64
                        description: How long it took until the ranks served again in their pods.
                      first:
                        type: boolean
                        description: >-
                          Whether it began a series of the instance's failures that is not over.
                      ids:
                        type: object
                        description: How the operator knows it again.
                        properties:
                          leader:
                            type: string
                            description: Its name in the leader's report.
                          pod:
                            type: string
                            description: Its name in the pod's own record.
                recoveries:
                  type: array
                  description: The instances that have failed beyond a restart in place.
                  maxItems: 2000
                  items:
                    type: object
                    description: One instance.
                    properties:
                      instance:
                        type: string
                        description: The instance's name.
                      state:
                        type: string
                        description: >-
                          Waiting (for replaceAt), Replacing, Replaced, or Held (until "tandem resume").
                      replacements:
                        type: integer
                        description: How many count against recovery.maxReplacements.
                      message:
                        type: string
                        description: Why it last failed. Only the first 100 entries have one.
                      failedAt:
                        type: string
                        format: date-time
                        description: Since when it has been waiting or held.
                      replaceAt:
                        type: string
                        format: date-time
                        description: When its pods will be deleted.
                      podUIDs:
                        type: array
                        description: The pods that failed.
                        items:
                          type: string
                          description: A pod's UID.
                adapters:
                  type: array
                  description: How far the instances are with spec.model.adapters.
                  maxItems: 64
                  items:
                    type: object
                    description: One adapter.
                    properties:
                      name:
                        type: string
                        description: As in the spec.
                      state:
                        type: string
                        description: Loading, Ready on every instance, or Failed on some.
                      message:
                        type: string
                        description: Where and why it failed.
                observedResume:
                  type: string
                  description: The value of the annotation serving.tandem.dev/resume last acted on.
                conditions:
                  type: array
                  description: >-
                    Accepted (the spec is valid), Available (requests can be served; page on this),
                    Progressing (pods are starting or being replaced) and Ready (all is as the spec
                    asks; wait on this).
                  maxItems: 16
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    description: One aspect of the deployment's state.
                    required: [type, status, reason, lastTransitionTime]
                    properties:
                      type:
                        type: string
                        description: Accepted, Available, Progressing or Ready.
                        maxLength: 316
                      status:
                        type: string
                        description: Whether the condition holds.
                        enum: ["True", "False", Unknown]
                      reason:
                        type: string
                        description: The cause, as one CamelCase word.
                        maxLength: 1024
                      message:
                        type: string
                        description: The cause, for people.
                        maxLength: 32768
                      observedGeneration:
                        type: integer
                        format: int64
                        description: The metadata.generation that this condition describes.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When status last changed.
