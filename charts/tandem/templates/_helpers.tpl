{{/* A release name has at most 53 characters, so this is a DNS label. */}}
{{- define "tandem.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "tandem.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag }}
{{- end }}

{{- define "tandem.selector" -}}
app.kubernetes.io/name: tandem-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tandem.labels" -}}
{{ include "tandem.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tandem.monitoringLabels" -}}
{{ include "tandem.labels" . | fromYaml | merge (deepCopy (default dict .Values.monitoring.labels)) | toYaml }}
{{- end }}
