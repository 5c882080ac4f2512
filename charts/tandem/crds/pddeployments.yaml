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
              properties:
                scene:
                  type: string
                  description: The kind of hardware, which supplies the defaults. Built in is cpu.
                  maxLength: 63
                engine:
                  type: string
                  description: What runs the model. Defaults to the scene's.
                  enum: [native]
                image:
                  type: string
                  description: >-
                    The image of the prefill and decode containers, with tandem-worker and
                    tandem-model on its PATH. Defaults to Tandem's own.
                  maxLength: 512
                model:
                  type: object
                  description: The weights, and the name that clients ask for.
                  required: [uri]
                  x-kubernetes-validations:
                    - rule: "!has(self.tokenSecretName) || self.uri.startsWith('hf://')"
                      message: tokenSecretName applies only to an hf:// model
                    - rule: "!has(self.cacheClaimName) || self.uri.startsWith('hf://')"
                      message: cacheClaimName applies only to an hf:// model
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
                        A GGUF file or a checkpoint folder inside the uri. Defaults to all of it.
                      maxLength: 1024
                      x-kubernetes-validations:
                        - rule: "!self.startsWith('/') && !self.matches('(^|/)[.][.](/|$)')"
                          message: may not leave its volume; give a relative path without '..'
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
                        For hf://, a PersistentVolumeClaim that keeps the download and its
                        conversion. All prefill and decode pods mount it. Without it, each new pod
                        downloads the model.
                      maxLength: 253
                maxSeqLen:
                  type: integer
                  description: >-
                    The most tokens in a prompt and its answer together, up to the length that the
                    model was trained for. Defaults to the scene's.
                  minimum: 16
                  maximum: 1048576
                prefill:
                  type: object
                  description: The instances that read prompts.
                  properties: &role
                    replicas: &replicas
                      type: integer
                      description: How many to run. Defaults to 1.
                      minimum: 0
                      maximum: 1000
                    config:
                      type: object
                      description: Engine settings, laid over the scene's.
                      x-kubernetes-validations:
                        - rule: >-
                            !has(self.maxBatchSize) || !has(self.maxBatchTokens) ||
                            self.maxBatchTokens >= self.maxBatchSize
                          message: maxBatchTokens must be at least maxBatchSize
                      properties:
                        maxBatchSize:
                          type: integer
                          description: >-
                            Sequences that one instance runs at once. Each reserves maxSeqLen
                            tokens of KV cache. The same for prefill and decode.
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
                          description: Compute threads. 0 means the CPUs that the process may use.
                          minimum: 0
                          maximum: 512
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
                  properties: *role
                router:
                  type: object
                  description: The OpenAI-compatible front door.
                  properties:
                    replicas: *replicas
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
                recovery:
                  type: object
                  description: When an instance counts as failed.
                  properties:
                    startupTimeoutSeconds:
                      type: integer
                      description: >-
                        How long loading the model may take, after any download. Defaults to 600.
                      minimum: 1
                      maximum: 86400
                drainTimeoutSeconds:
                  type: integer
                  description: >-
                    How long a pod that is told to stop may go on with its requests. Defaults to 30.
                  minimum: 0
                  maximum: 3600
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
                prefill:
                  type: object
                  description: Counts of prefill instances.
                  properties: &counts
                    replicas:
                      type: integer
                      description: How many exist.
                      minimum: 0
                    readyReplicas:
                      type: integer
                      description: How many can serve.
                      minimum: 0
                    updatedReplicas:
                      type: integer
                      description: How many match the current spec.
                      minimum: 0
                decode:
                  type: object
                  description: Counts of decode instances.
                  properties: *counts
                router:
                  type: object
                  description: Counts of routers.
                  properties: *counts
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
