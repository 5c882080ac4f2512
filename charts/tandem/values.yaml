# Runs the operator, and also the routers, agents and workers in the pods that it creates.
image:
  repository: localhost/tandem
  tag: dev
  pullPolicy: IfNotPresent

# debug, info, warn or error.
logLevel: info

# Custom scenes, each written as in a scene file. See docs/scenes.md.
scenes: []

# Work in this namespace only, with rights only there. Empty for the whole cluster.
watchNamespace: ""
# With watchNamespace, also reads NPU faults, through a Role for the ConfigMaps in kube-system. A
# cluster-wide release always reads them.
chipFaultsRole: false

# Adds PDDeployments and PDScalers to the cluster's view, edit and admin roles. It has no effect
# with watchNamespace, which makes no cluster-wide object.
aggregateRoles: true

# Lets the operator keep a Secret of certificates for each PDDeployment. Without it the operator has
# no right to any Secret, and each PDDeployment needs tls.management or tls.mode: Disabled.
issueCertificates: true

# See docs/metrics.md. The first two need the Prometheus operator's CRDs.
monitoring:
  podMonitor: false
  prometheusRule: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboards: false
  # For those three, such as the `release` that your Prometheus selects by.
  labels: {}

# One replica leads, and the others stand by.
replicas: 2
# How long a standby waits for a dead leader. A leader exits after two thirds of it without the API
# server.
leaseSeconds: 15

# The rest concern the operator's own pods. A PDDeployment has templates for its pods.
imagePullSecrets: []
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    memory: 256Mi
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
