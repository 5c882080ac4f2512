# For a Prometheus without its operator: add these to its scrape_configs. It needs the right to list
# and watch pods. The dashboards and the alerts depend on the labels that they set.
scrape_configs:
  - job_name: tandem
    scrape_interval: 10s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/managed-by=tandem-operator}
    relabel_configs:
      # A pod that is still fetching its model is not down.
      - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: probes;Running
        action: keep
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {source_labels: [__meta_kubernetes_pod_node_name], target_label: node}
      - source_labels: [__meta_kubernetes_pod_label_serving_tandem_dev_deployment]
        target_label: pddeployment
      - source_labels: [__meta_kubernetes_pod_label_serving_tandem_dev_role]
        target_label: component

  - job_name: tandem-operator
    scrape_interval: 30s
    # Its series about a PDDeployment have that one's namespace.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - {role: pod, label: app.kubernetes.io/name=tandem-operator}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: probes;Running
        action: keep
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
      - {replacement: operator, target_label: component}
