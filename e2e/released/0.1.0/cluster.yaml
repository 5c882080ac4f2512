# What this release's operator left in a cluster, owners first. Left out: status, what the API server
# and the scheduler assign, and the Secret's values.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  labels: {}
  name: chat
  namespace: released-0-1-0
spec:
  decode:
    parallelism:
      dp: 2
    podsPerReplica: 2
    template:
      spec:
        schedulerName: none
  maxSeqLen: 256
  model:
    path: a.gguf
    uri: host:///models
  networkPolicy:
    enabled: true
  prefill:
    parallelism:
      dp: 1
    podsPerReplica: 1
    replicas: 1
    template:
      spec:
        schedulerName: none
  router:
    template:
      spec:
        schedulerName: none
  scene: cpu
---
apiVersion: serving.tandem.dev/v1alpha1
kind: PDScaler
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: decode
  name: chat-decode
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  replicas: 2
---
apiVersion: v1
data:
  agent.json: '{"deployment":"released-0-1-0/chat","drainTimeoutSeconds":30,"hangTimeoutSeconds":60,"maxRestarts":5,"maxSeqLen":256,"model":{"adapterFolder":"/tandem/model","name":"chat","path":"/tandem/model/a.gguf"},"native":{"deterministic":true,"deviceVariable":"","dp":2,"ep":1,"kvCacheTokens":0,"maxBatchSize":8,"maxBatchTokens":512,"maxQueueSize":256,"prefixCacheTokens":0,"ranksPerPod":1,"threads":0,"tp":1,"workerCommand":["tandem-worker","serve"]},"restartWindowSeconds":600,"revision":"c7095c59","revisionTerms":[{"field":"engine","value":"native"},{"field":"model.uri","value":"host:///models"},{"field":"model.path","value":"a.gguf"},{"field":"model.name","value":"chat"},{"field":"model.revision","value":""},{"field":"maxSeqLen","value":"256"},{"field":"tls.management","value":"chat-pod-tls"},{"field":"config.deterministic","value":"true"},{"field":"config.kvCacheTokens","value":"0"},{"field":"config.maxBatchSize","value":"8"},{"field":"config.weightType","value":"f32"}],"role":"ROLE_DECODE","startupTimeoutSeconds":600}'
immutable: true
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: decode
  name: chat-decode-02592511
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
---
apiVersion: v1
data:
  agent.json: '{"deployment":"released-0-1-0/chat","drainTimeoutSeconds":30,"hangTimeoutSeconds":60,"maxRestarts":5,"maxSeqLen":256,"model":{"adapterFolder":"/tandem/model","name":"chat","path":"/tandem/model/a.gguf"},"native":{"deterministic":true,"deviceVariable":"","dp":1,"ep":1,"kvCacheTokens":0,"maxBatchSize":8,"maxBatchTokens":512,"maxQueueSize":256,"prefixCacheTokens":16384,"ranksPerPod":1,"threads":0,"tp":1,"workerCommand":["tandem-worker","serve"]},"restartWindowSeconds":600,"revision":"c7095c59","revisionTerms":[{"field":"engine","value":"native"},{"field":"model.uri","value":"host:///models"},{"field":"model.path","value":"a.gguf"},{"field":"model.name","value":"chat"},{"field":"model.revision","value":""},{"field":"maxSeqLen","value":"256"},{"field":"tls.management","value":"chat-pod-tls"},{"field":"config.deterministic","value":"true"},{"field":"config.kvCacheTokens","value":"0"},{"field":"config.maxBatchSize","value":"8"},{"field":"config.weightType","value":"f32"}],"role":"ROLE_PREFILL","startupTimeoutSeconds":600}'
immutable: true
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: prefill
  name: chat-prefill-756848e2
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
---
apiVersion: v1
data:
  rendering.json: '{"decode":{"configMap":{"apiVersion":"v1","data":{"agent.json":"{\"deployment\":\"released-0-1-0/chat\",\"drainTimeoutSeconds\":30,\"hangTimeoutSeconds\":60,\"maxRestarts\":5,\"maxSeqLen\":256,\"model\":{\"adapterFolder\":\"/tandem/model\",\"name\":\"chat\",\"path\":\"/tandem/model/a.gguf\"},\"native\":{\"deterministic\":true,\"deviceVariable\":\"\",\"dp\":2,\"ep\":1,\"kvCacheTokens\":0,\"maxBatchSize\":8,\"maxBatchTokens\":512,\"maxQueueSize\":256,\"prefixCacheTokens\":0,\"ranksPerPod\":1,\"threads\":0,\"tp\":1,\"workerCommand\":[\"tandem-worker\",\"serve\"]},\"restartWindowSeconds\":600,\"revision\":\"c7095c59\",\"revisionTerms\":[{\"field\":\"engine\",\"value\":\"native\"},{\"field\":\"model.uri\",\"value\":\"host:///models\"},{\"field\":\"model.path\",\"value\":\"a.gguf\"},{\"field\":\"model.name\",\"value\":\"chat\"},{\"field\":\"model.revision\",\"value\":\"\"},{\"field\":\"maxSeqLen\",\"value\":\"256\"},{\"field\":\"tls.management\",\"value\":\"chat-pod-tls\"},{\"field\":\"config.deterministic\",\"value\":\"true\"},{\"field\":\"config.kvCacheTokens\",\"value\":\"0\"},{\"field\":\"config.maxBatchSize\",\"value\":\"8\"},{\"field\":\"config.weightType\",\"value\":\"f32\"}],\"role\":\"ROLE_DECODE\",\"startupTimeoutSeconds\":600}"},"immutable":true,"kind":"ConfigMap","metadata":{"labels":{"app.kubernetes.io/managed-by":"tandem-operator","serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"decode"},"name":"chat-decode-02592511","namespace":"released-0-1-0"}},"leadersAddress":"chat-instances.released-0-1-0.svc:8470","leadersService":"chat-instances","pod":{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"app.kubernetes.io/managed-by":"tandem-operator","serving.tandem.dev/deployment":"chat","serving.tandem.dev/members":"2","serving.tandem.dev/revision":"c7095c59","serving.tandem.dev/role":"decode","serving.tandem.dev/template-hash":"0ccbf2c0"},"namespace":"released-0-1-0"},"spec":{"affinity":{"podAntiAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"podAffinityTerm":{"labelSelector":{"matchLabels":{"serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"prefill"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}]}},"automountServiceAccountToken":false,"containers":[{"command":["/tandem/agent/ld.so","--library-path","/tandem/agent/lib","/tandem/agent/tandem-agent","run","--config=/tandem/config/agent.json","--termination-log=/dev/termination-log","--pod-info=/tandem/pod","--tls-folder=/tandem/tls/management"],"env":[{"name":"TANDEM_POD_NAME","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}],"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","livenessProbe":{"failureThreshold":6,"httpGet":{"path":"/healthz","port":8471},"periodSeconds":10,"timeoutSeconds":5},"name":"engine","ports":[{"containerPort":8470,"name":"grpc"},{"containerPort":8471,"name":"probes"}],"readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/readyz","port":8471},"periodSeconds":2,"timeoutSeconds":5},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/tandem/agent","name":"tandem-agent","readOnly":true},{"mountPath":"/tandem/config","name":"tandem-config","readOnly":true},{"mountPath":"/tmp","name":"tandem-tmp"},{"mountPath":"/tandem/model","name":"tandem-model","readOnly":true},{"mountPath":"/tandem/pod","name":"tandem-pod","readOnly":true},{"mountPath":"/tandem/tls/management","name":"tandem-tls-management","readOnly":true}]}],"enableServiceLinks":false,"initContainers":[{"command":["tandem-agent","install","/tandem/agent"],"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","name":"install-agent","securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/tandem/agent","name":"tandem-agent"}]}],"restartPolicy":"Always","schedulerName":"none","securityContext":{"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":45,"tolerations":[{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":0},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":0}],"volumes":[{"emptyDir":{},"name":"tandem-agent"},{"configMap":{"name":"chat-decode-02592511"},"name":"tandem-config"},{"emptyDir":{},"name":"tandem-tmp"},{"hostPath":{"path":"/models"},"name":"tandem-model"},{"downwardAPI":{"items":[{"fieldRef":{"fieldPath":"metadata.annotations[''serving.tandem.dev/adapters'']"},"path":"adapters"},{"fieldRef":{"fieldPath":"metadata.annotations[''serving.tandem.dev/command'']"},"path":"command"}]},"name":"tandem-pod"},{"name":"tandem-tls-management","secret":{"defaultMode":292,"items":[{"key":"ca.crt","path":"ca.crt"},{"key":"tls.crt","path":"tls.crt"},{"key":"tls.key","path":"tls.key"}],"secretName":"chat-pod-tls"}}]}},"podGroup":null,"podsPerReplica":2,"templateHash":"0ccbf2c0"},"format":1,"generation":1,"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","prefill":{"configMap":{"apiVersion":"v1","data":{"agent.json":"{\"deployment\":\"released-0-1-0/chat\",\"drainTimeoutSeconds\":30,\"hangTimeoutSeconds\":60,\"maxRestarts\":5,\"maxSeqLen\":256,\"model\":{\"adapterFolder\":\"/tandem/model\",\"name\":\"chat\",\"path\":\"/tandem/model/a.gguf\"},\"native\":{\"deterministic\":true,\"deviceVariable\":\"\",\"dp\":1,\"ep\":1,\"kvCacheTokens\":0,\"maxBatchSize\":8,\"maxBatchTokens\":512,\"maxQueueSize\":256,\"prefixCacheTokens\":16384,\"ranksPerPod\":1,\"threads\":0,\"tp\":1,\"workerCommand\":[\"tandem-worker\",\"serve\"]},\"restartWindowSeconds\":600,\"revision\":\"c7095c59\",\"revisionTerms\":[{\"field\":\"engine\",\"value\":\"native\"},{\"field\":\"model.uri\",\"value\":\"host:///models\"},{\"field\":\"model.path\",\"value\":\"a.gguf\"},{\"field\":\"model.name\",\"value\":\"chat\"},{\"field\":\"model.revision\",\"value\":\"\"},{\"field\":\"maxSeqLen\",\"value\":\"256\"},{\"field\":\"tls.management\",\"value\":\"chat-pod-tls\"},{\"field\":\"config.deterministic\",\"value\":\"true\"},{\"field\":\"config.kvCacheTokens\",\"value\":\"0\"},{\"field\":\"config.maxBatchSize\",\"value\":\"8\"},{\"field\":\"config.weightType\",\"value\":\"f32\"}],\"role\":\"ROLE_PREFILL\",\"startupTimeoutSeconds\":600}"},"immutable":true,"kind":"ConfigMap","metadata":{"labels":{"app.kubernetes.io/managed-by":"tandem-operator","serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"prefill"},"name":"chat-prefill-756848e2","namespace":"released-0-1-0"}},"leadersAddress":"","leadersService":"","pod":{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"app.kubernetes.io/managed-by":"tandem-operator","serving.tandem.dev/deployment":"chat","serving.tandem.dev/revision":"c7095c59","serving.tandem.dev/role":"prefill","serving.tandem.dev/template-hash":"4abc6ad8"},"namespace":"released-0-1-0"},"spec":{"affinity":{"podAntiAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"podAffinityTerm":{"labelSelector":{"matchLabels":{"serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"decode"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}]}},"automountServiceAccountToken":false,"containers":[{"command":["/tandem/agent/ld.so","--library-path","/tandem/agent/lib","/tandem/agent/tandem-agent","run","--config=/tandem/config/agent.json","--termination-log=/dev/termination-log","--instance=$(TANDEM_POD_NAME)","--pod-info=/tandem/pod","--tls-folder=/tandem/tls/management"],"env":[{"name":"TANDEM_POD_NAME","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}],"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","livenessProbe":{"failureThreshold":6,"httpGet":{"path":"/healthz","port":8471},"periodSeconds":10,"timeoutSeconds":5},"name":"engine","ports":[{"containerPort":8470,"name":"grpc"},{"containerPort":8471,"name":"probes"}],"readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/readyz","port":8471},"periodSeconds":2,"timeoutSeconds":5},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/tandem/agent","name":"tandem-agent","readOnly":true},{"mountPath":"/tandem/config","name":"tandem-config","readOnly":true},{"mountPath":"/tmp","name":"tandem-tmp"},{"mountPath":"/tandem/model","name":"tandem-model","readOnly":true},{"mountPath":"/tandem/pod","name":"tandem-pod","readOnly":true},{"mountPath":"/tandem/tls/management","name":"tandem-tls-management","readOnly":true}]}],"enableServiceLinks":false,"initContainers":[{"command":["tandem-agent","install","/tandem/agent"],"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","name":"install-agent","securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/tandem/agent","name":"tandem-agent"}]}],"restartPolicy":"Always","schedulerName":"none","securityContext":{"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":45,"tolerations":[{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":0},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":0}],"volumes":[{"emptyDir":{},"name":"tandem-agent"},{"configMap":{"name":"chat-prefill-756848e2"},"name":"tandem-config"},{"emptyDir":{},"name":"tandem-tmp"},{"hostPath":{"path":"/models"},"name":"tandem-model"},{"downwardAPI":{"items":[{"fieldRef":{"fieldPath":"metadata.annotations[''serving.tandem.dev/adapters'']"},"path":"adapters"},{"fieldRef":{"fieldPath":"metadata.annotations[''serving.tandem.dev/command'']"},"path":"command"}]},"name":"tandem-pod"},{"name":"tandem-tls-management","secret":{"defaultMode":292,"items":[{"key":"ca.crt","path":"ca.crt"},{"key":"tls.crt","path":"tls.crt"},{"key":"tls.key","path":"tls.key"}],"secretName":"chat-pod-tls"}}]}},"podGroup":null,"podsPerReplica":1,"templateHash":"4abc6ad8"},"renewal":0,"revision":"c7095c59","router":{"configMap":null,"leadersAddress":"","leadersService":"","pod":{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"app.kubernetes.io/managed-by":"tandem-operator","serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"router","serving.tandem.dev/template-hash":"316ef2b8"},"namespace":"released-0-1-0"},"spec":{"affinity":{"podAntiAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"podAffinityTerm":{"labelSelector":{"matchLabels":{"serving.tandem.dev/deployment":"chat","serving.tandem.dev/role":"router"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}]}},"automountServiceAccountToken":false,"containers":[{"command":["tandem-router","--deployment=released-0-1-0/chat","--drain-timeout=30","--resume-timeout=60","--instances=chat-instances.released-0-1-0.svc:8470","--termination-log=/dev/termination-log","--tls-folder=/tandem/tls/management"],"image":"localhost/tandem:dev","imagePullPolicy":"IfNotPresent","livenessProbe":{"failureThreshold":6,"httpGet":{"path":"/healthz","port":8471},"periodSeconds":10,"timeoutSeconds":5},"name":"router","ports":[{"containerPort":8000,"name":"http"},{"containerPort":8471,"name":"probes"}],"readinessProbe":{"failureThreshold":3,"httpGet":{"path":"/readyz","port":8471},"periodSeconds":2,"timeoutSeconds":5},"securityContext":{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true},"terminationMessagePolicy":"FallbackToLogsOnError","volumeMounts":[{"mountPath":"/tandem/tls/management","name":"tandem-tls-management","readOnly":true}]}],"enableServiceLinks":false,"restartPolicy":"Always","schedulerName":"none","securityContext":{"runAsGroup":65532,"runAsNonRoot":true,"runAsUser":65532,"seccompProfile":{"type":"RuntimeDefault"}},"terminationGracePeriodSeconds":45,"tolerations":[{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":0},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":0}],"volumes":[{"name":"tandem-tls-management","secret":{"defaultMode":292,"items":[{"key":"ca.crt","path":"ca.crt"},{"key":"tls.crt","path":"tls.crt"},{"key":"tls.key","path":"tls.key"}],"secretName":"chat-pod-tls"}}]}},"podGroup":null,"podsPerReplica":1,"templateHash":"316ef2b8"},"spec":{"decode":{"parallelism":{"dp":2},"podsPerReplica":2,"template":{"spec":{"schedulerName":"none"}}},"maxSeqLen":256,"model":{"path":"a.gguf","uri":"host:///models"},"prefill":{"parallelism":{"dp":1},"podsPerReplica":1,"template":{"spec":{"schedulerName":"none"}}},"router":{"template":{"spec":{"schedulerName":"none"}}},"scene":"cpu"}}'
immutable: true
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
  name: chat-rendering-dfdc928a
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
---
apiVersion: v1
data:
  ca.crt: ''
  next-ca.crt: ''
  next-tls.crt: ''
  next-tls.key: ''
  tls.crt: ''
  tls.key: ''
kind: Secret
metadata:
  annotations:
    serving.tandem.dev/digest: feb4f9c394634de47a37273f3ef1b4c758ee84bd2d1678023bf8f57d8fc2b01f
    serving.tandem.dev/key-kind: ecdsa
    serving.tandem.dev/renew-at: '2027-03-30T10:29:09Z'
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
  name: chat-pod-tls
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
  name: chat-instances
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: grpc
    port: 8470
    protocol: TCP
    targetPort: 8470
  publishNotReadyAddresses: true
  selector:
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/leader: 'true'
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
  name: chat-router
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - appProtocol: http
    name: http
    port: 8000
    protocol: TCP
    targetPort: 8000
  selector:
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: router
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: decode
  name: chat-decode
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  minAvailable: 3
  selector:
    matchLabels:
      serving.tandem.dev/deployment: chat
      serving.tandem.dev/role: decode
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: prefill
  name: chat-prefill
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  minAvailable: 0
  selector:
    matchLabels:
      serving.tandem.dev/deployment: chat
      serving.tandem.dev/role: prefill
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/role: router
  name: chat-router
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  minAvailable: 0
  selector:
    matchLabels:
      serving.tandem.dev/deployment: chat
      serving.tandem.dev/role: router
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
  name: chat-pods
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  ingress:
  - from:
    - podSelector:
        matchLabels:
          serving.tandem.dev/deployment: chat
  - ports:
    - port: 8471
      protocol: TCP
  - ports:
    - port: http
      protocol: TCP
  podSelector:
    matchLabels:
      serving.tandem.dev/deployment: chat
  policyTypes:
  - Ingress
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '0'
    serving.tandem.dev/leader: 'true'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/member: '0'
    serving.tandem.dev/members: '2'
    serving.tandem.dev/revision: c7095c59
    serving.tandem.dev/role: decode
    serving.tandem.dev/template-hash: 0ccbf2c0
  name: chat-decode-0ccbf2c0-0-0
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: prefill
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - /tandem/agent/ld.so
    - --library-path
    - /tandem/agent/lib
    - /tandem/agent/tandem-agent
    - run
    - --config=/tandem/config/agent.json
    - --termination-log=/dev/termination-log
    - --pod-info=/tandem/pod
    - --tls-folder=/tandem/tls/management
    - --instance=chat-decode-0ccbf2c0-0
    - --pod-index=0
    - --leader=chat-decode-0ccbf2c0-0-0.chat-instances.released-0-1-0.svc:8470
    env:
    - name: TANDEM_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: engine
    ports:
    - containerPort: 8470
      name: grpc
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
      readOnly: true
    - mountPath: /tandem/config
      name: tandem-config
      readOnly: true
    - mountPath: /tmp
      name: tandem-tmp
    - mountPath: /tandem/model
      name: tandem-model
      readOnly: true
    - mountPath: /tandem/pod
      name: tandem-pod
      readOnly: true
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  hostname: chat-decode-0ccbf2c0-0-0
  initContainers:
  - command:
    - tandem-agent
    - install
    - /tandem/agent
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    name: install-agent
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  subdomain: chat-instances
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - emptyDir: {}
    name: tandem-agent
  - configMap:
      defaultMode: 420
      name: chat-decode-02592511
    name: tandem-config
  - emptyDir: {}
    name: tandem-tmp
  - hostPath:
      path: /models
      type: ''
    name: tandem-model
  - downwardAPI:
      defaultMode: 420
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/adapters']
        path: adapters
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/command']
        path: command
    name: tandem-pod
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '0'
    serving.tandem.dev/leader: 'false'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/member: '1'
    serving.tandem.dev/members: '2'
    serving.tandem.dev/revision: c7095c59
    serving.tandem.dev/role: decode
    serving.tandem.dev/template-hash: 0ccbf2c0
  name: chat-decode-0ccbf2c0-0-1
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: prefill
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - /tandem/agent/ld.so
    - --library-path
    - /tandem/agent/lib
    - /tandem/agent/tandem-agent
    - run
    - --config=/tandem/config/agent.json
    - --termination-log=/dev/termination-log
    - --pod-info=/tandem/pod
    - --tls-folder=/tandem/tls/management
    - --instance=chat-decode-0ccbf2c0-0
    - --pod-index=1
    - --leader=chat-decode-0ccbf2c0-0-0.chat-instances.released-0-1-0.svc:8470
    env:
    - name: TANDEM_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: engine
    ports:
    - containerPort: 8470
      name: grpc
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
      readOnly: true
    - mountPath: /tandem/config
      name: tandem-config
      readOnly: true
    - mountPath: /tmp
      name: tandem-tmp
    - mountPath: /tandem/model
      name: tandem-model
      readOnly: true
    - mountPath: /tandem/pod
      name: tandem-pod
      readOnly: true
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  initContainers:
  - command:
    - tandem-agent
    - install
    - /tandem/agent
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    name: install-agent
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - emptyDir: {}
    name: tandem-agent
  - configMap:
      defaultMode: 420
      name: chat-decode-02592511
    name: tandem-config
  - emptyDir: {}
    name: tandem-tmp
  - hostPath:
      path: /models
      type: ''
    name: tandem-model
  - downwardAPI:
      defaultMode: 420
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/adapters']
        path: adapters
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/command']
        path: command
    name: tandem-pod
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '1'
    serving.tandem.dev/leader: 'true'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/member: '0'
    serving.tandem.dev/members: '2'
    serving.tandem.dev/revision: c7095c59
    serving.tandem.dev/role: decode
    serving.tandem.dev/template-hash: 0ccbf2c0
  name: chat-decode-0ccbf2c0-1-0
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: prefill
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - /tandem/agent/ld.so
    - --library-path
    - /tandem/agent/lib
    - /tandem/agent/tandem-agent
    - run
    - --config=/tandem/config/agent.json
    - --termination-log=/dev/termination-log
    - --pod-info=/tandem/pod
    - --tls-folder=/tandem/tls/management
    - --instance=chat-decode-0ccbf2c0-1
    - --pod-index=0
    - --leader=chat-decode-0ccbf2c0-1-0.chat-instances.released-0-1-0.svc:8470
    env:
    - name: TANDEM_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: engine
    ports:
    - containerPort: 8470
      name: grpc
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
      readOnly: true
    - mountPath: /tandem/config
      name: tandem-config
      readOnly: true
    - mountPath: /tmp
      name: tandem-tmp
    - mountPath: /tandem/model
      name: tandem-model
      readOnly: true
    - mountPath: /tandem/pod
      name: tandem-pod
      readOnly: true
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  hostname: chat-decode-0ccbf2c0-1-0
  initContainers:
  - command:
    - tandem-agent
    - install
    - /tandem/agent
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    name: install-agent
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  subdomain: chat-instances
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - emptyDir: {}
    name: tandem-agent
  - configMap:
      defaultMode: 420
      name: chat-decode-02592511
    name: tandem-config
  - emptyDir: {}
    name: tandem-tmp
  - hostPath:
      path: /models
      type: ''
    name: tandem-model
  - downwardAPI:
      defaultMode: 420
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/adapters']
        path: adapters
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/command']
        path: command
    name: tandem-pod
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '1'
    serving.tandem.dev/leader: 'false'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/member: '1'
    serving.tandem.dev/members: '2'
    serving.tandem.dev/revision: c7095c59
    serving.tandem.dev/role: decode
    serving.tandem.dev/template-hash: 0ccbf2c0
  name: chat-decode-0ccbf2c0-1-1
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: prefill
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - /tandem/agent/ld.so
    - --library-path
    - /tandem/agent/lib
    - /tandem/agent/tandem-agent
    - run
    - --config=/tandem/config/agent.json
    - --termination-log=/dev/termination-log
    - --pod-info=/tandem/pod
    - --tls-folder=/tandem/tls/management
    - --instance=chat-decode-0ccbf2c0-1
    - --pod-index=1
    - --leader=chat-decode-0ccbf2c0-1-0.chat-instances.released-0-1-0.svc:8470
    env:
    - name: TANDEM_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: engine
    ports:
    - containerPort: 8470
      name: grpc
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
      readOnly: true
    - mountPath: /tandem/config
      name: tandem-config
      readOnly: true
    - mountPath: /tmp
      name: tandem-tmp
    - mountPath: /tandem/model
      name: tandem-model
      readOnly: true
    - mountPath: /tandem/pod
      name: tandem-pod
      readOnly: true
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  initContainers:
  - command:
    - tandem-agent
    - install
    - /tandem/agent
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    name: install-agent
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - emptyDir: {}
    name: tandem-agent
  - configMap:
      defaultMode: 420
      name: chat-decode-02592511
    name: tandem-config
  - emptyDir: {}
    name: tandem-tmp
  - hostPath:
      path: /models
      type: ''
    name: tandem-model
  - downwardAPI:
      defaultMode: 420
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/adapters']
        path: adapters
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/command']
        path: command
    name: tandem-pod
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '0'
    serving.tandem.dev/leader: 'true'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/revision: c7095c59
    serving.tandem.dev/role: prefill
    serving.tandem.dev/template-hash: 4abc6ad8
  name: chat-prefill-4abc6ad8-0
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: decode
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - /tandem/agent/ld.so
    - --library-path
    - /tandem/agent/lib
    - /tandem/agent/tandem-agent
    - run
    - --config=/tandem/config/agent.json
    - --termination-log=/dev/termination-log
    - --instance=$(TANDEM_POD_NAME)
    - --pod-info=/tandem/pod
    - --tls-folder=/tandem/tls/management
    env:
    - name: TANDEM_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: engine
    ports:
    - containerPort: 8470
      name: grpc
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
      readOnly: true
    - mountPath: /tandem/config
      name: tandem-config
      readOnly: true
    - mountPath: /tmp
      name: tandem-tmp
    - mountPath: /tandem/model
      name: tandem-model
      readOnly: true
    - mountPath: /tandem/pod
      name: tandem-pod
      readOnly: true
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  initContainers:
  - command:
    - tandem-agent
    - install
    - /tandem/agent
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    name: install-agent
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/agent
      name: tandem-agent
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - emptyDir: {}
    name: tandem-agent
  - configMap:
      defaultMode: 420
      name: chat-prefill-756848e2
    name: tandem-config
  - emptyDir: {}
    name: tandem-tmp
  - hostPath:
      path: /models
      type: ''
    name: tandem-model
  - downwardAPI:
      defaultMode: 420
      items:
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/adapters']
        path: adapters
      - fieldRef:
          apiVersion: v1
          fieldPath: metadata.annotations['serving.tandem.dev/command']
        path: command
    name: tandem-pod
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
---
apiVersion: v1
kind: Pod
metadata:
  labels:
    app.kubernetes.io/managed-by: tandem-operator
    serving.tandem.dev/deployment: chat
    serving.tandem.dev/index: '0'
    serving.tandem.dev/life: '0'
    serving.tandem.dev/role: router
    serving.tandem.dev/template-hash: 316ef2b8
  name: chat-router-316ef2b8-0
  namespace: released-0-1-0
  ownerReferences:
  - apiVersion: serving.tandem.dev/v1alpha1
    blockOwnerDeletion: true
    controller: true
    kind: PDDeployment
    name: chat
    uid: 7a859d76-c5f9-4761-affc-4c1155efcb0a
spec:
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - podAffinityTerm:
          labelSelector:
            matchLabels:
              serving.tandem.dev/deployment: chat
              serving.tandem.dev/role: router
          topologyKey: kubernetes.io/hostname
        weight: 100
  automountServiceAccountToken: false
  containers:
  - command:
    - tandem-router
    - --deployment=released-0-1-0/chat
    - --drain-timeout=30
    - --resume-timeout=60
    - --instances=chat-instances.released-0-1-0.svc:8470
    - --termination-log=/dev/termination-log
    - --tls-folder=/tandem/tls/management
    image: localhost/tandem:dev
    imagePullPolicy: IfNotPresent
    livenessProbe:
      failureThreshold: 6
      httpGet:
        path: /healthz
        port: 8471
        scheme: HTTP
      periodSeconds: 10
      successThreshold: 1
      timeoutSeconds: 5
    name: router
    ports:
    - containerPort: 8000
      name: http
      protocol: TCP
    - containerPort: 8471
      name: probes
      protocol: TCP
    readinessProbe:
      failureThreshold: 3
      httpGet:
        path: /readyz
        port: 8471
        scheme: HTTP
      periodSeconds: 2
      successThreshold: 1
      timeoutSeconds: 5
    resources: {}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /tandem/tls/management
      name: tandem-tls-management
      readOnly: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: none
  securityContext:
    runAsGroup: 65532
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 45
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 0
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 0
  volumes:
  - name: tandem-tls-management
    secret:
      defaultMode: 292
      items:
      - key: ca.crt
        path: ca.crt
      - key: tls.crt
        path: tls.crt
      - key: tls.key
        path: tls.key
      secretName: chat-pod-tls
