{{- if (.Values.monitoring).podMonitor }}
{{- /* One for each job of the plain scrape config, so that both give the same labels. */}}
{{- range (.Files.Get "monitoring/scrape-config.yaml" | fromYaml).scrape_configs }}
{{- $isOperator := eq .job_name "tandem-operator" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $.Release.Name }}-{{ ternary "operator" "pods" $isOperator }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "tandem.monitoringLabels" $ | nindent 4 }}
spec:
  {{- if $isOperator }}
  selector:
    matchLabels: {{- include "tandem.selector" $ | nindent 6 }}
  {{- else }}
  selector:
    matchLabels: {app.kubernetes.io/managed-by: tandem-operator}
  namespaceSelector:
    {{- with $.Values.watchNamespace }}
    matchNames: [{{ . | quote }}]
    {{- else }}
    any: true
    {{- end }}
  {{- end }}
  podMetricsEndpoints:
    - port: probes
      interval: {{ .scrape_interval }}
      honorLabels: {{ default false .honor_labels }}
      relabelings:
        {{- range .relabel_configs }}
        - {{ toJson . | replace "source_labels" "sourceLabels" | replace "target_label" "targetLabel" }}
        {{- end }}
{{- end }}
{{- end }}
