# Scales both roles of deployment.yaml.
# Needs the chart's monitoring.podMonitor, and your Prometheus as serverAddress.
# Use this or hpa.yaml.
#
# Each query counts the requests that a role holds, waiting or running, and the threshold is how
# many one instance should hold.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chat-prefill
spec:
  scaleTargetRef: {apiVersion: serving.tandem.dev/v1alpha1, kind: PDScaler, name: chat-prefill}
  # Not 0: only instances report these metrics, so nothing would bring the first one back.
  minReplicaCount: 1
  maxReplicaCount: 4
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # An instance takes long to load, so it is given up slowly.
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum({__name__=~"tandem_agent_queued_sequences|tandem_agent_admitted_sequences",
          namespace="default", pddeployment="chat",
          component="prefill"})
        # Prompts share an instance's steps, so each further one delays the first tokens.
        threshold: "2"
        # Without samples the count stays. Otherwise they would read as no load.
        ignoreNullValues: "false"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chat-decode
spec:
  scaleTargetRef: {apiVersion: serving.tandem.dev/v1alpha1, kind: PDScaler, name: chat-decode}
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum({__name__=~"tandem_agent_queued_sequences|tandem_agent_admitted_sequences",
          namespace="default", pddeployment="chat",
          component="decode"})
        # Three quarters of an instance's slots, of which it has dp x maxBatchSize.
        threshold: "6"
        ignoreNullValues: "false"
