# Neither role has `replicas`, so the PDScalers chat-prefill and chat-decode hold the counts, and
# applying this file again does not undo an autoscaler's work.
apiVersion: serving.tandem.dev/v1alpha1
kind: PDDeployment
metadata:
  name: chat
spec:
  scene: cpu
  model:
    uri: hf://HuggingFaceTB/SmolLM2-135M-Instruct
  router:
    replicas: 2
