# Scales both roles of deployment.yaml.
# Needs the chart's monitoring.podMonitor, and Prometheus Adapter with adapter-values.yaml.
# Use this or keda.yaml.
#
# An autoscaler takes the larger of its metrics' counts. The queue makes it grow fast. The admitted
# sequences keep it from shrinking as soon as the queue is empty.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chat-prefill
spec:
  scaleTargetRef: {apiVersion: serving.tandem.dev/v1alpha1, kind: PDScaler, name: chat-prefill}
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: External
      external:
        metric:
          name: tandem_agent_queued_sequences
          selector: &prefill
            matchLabels: {pddeployment: chat, component: prefill}
        target: {type: AverageValue, averageValue: "2"}
    # Prompts share an instance's steps, so each further one delays the first tokens.
    - type: External
      external:
        metric: {name: tandem_agent_admitted_sequences, selector: *prefill}
        target: {type: AverageValue, averageValue: "2"}
  behavior:
    # An instance takes long to load, so it is given up slowly.
    scaleDown: {stabilizationWindowSeconds: 600}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chat-decode
spec:
  scaleTargetRef: {apiVersion: serving.tandem.dev/v1alpha1, kind: PDScaler, name: chat-decode}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric:
          name: tandem_agent_queued_sequences
          selector: &decode
            matchLabels: {pddeployment: chat, component: decode}
        target: {type: AverageValue, averageValue: "4"}
    # Three quarters of an instance's slots, of which it has dp x maxBatchSize.
    - type: External
      external:
        metric: {name: tandem_agent_admitted_sequences, selector: *decode}
        target: {type: AverageValue, averageValue: "6"}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 600}
