{{- if (.Values.monitoring).dashboards }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tandem.monitoringLabels" . | nindent 4 }}
    grafana_dashboard: "1"
data: {{- (.Files.Glob "monitoring/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
