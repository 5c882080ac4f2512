# Has the Prometheus Operator scrape the PDDeployments of this namespace. Tandem's metrics name no
# deployment or role, so these come from the pods' labels, as serving_tandem_dev_deployment and
# serving_tandem_dev_role.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tandem
spec:
  selector:
    matchLabels: {app.kubernetes.io/managed-by: tandem-operator}
  podTargetLabels: [serving.tandem.dev/deployment, serving.tandem.dev/role]
  podMetricsEndpoints:
    - {port: probes, interval: 10s}
