# Runs the operator, and also the routers, agents and workers in the pods that it creates.
image:
  repository: localhost/tandem
  tag: dev
  pullPolicy: IfNotPresent

# debug, info, warn or error.
logLevel: info

# Custom scenes, each written as in a scene file. See docs/scenes.md.
scenes: []

# The rest concern the operator's own pod. A PDDeployment has templates for its pods.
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
