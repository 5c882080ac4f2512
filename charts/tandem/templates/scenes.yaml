{{- with .Values.scenes }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tandem.name" $ }}-scenes
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "tandem.labels" $ | nindent 4 }}
data:
  {{- range $index, $scene := . }}
  scene-{{ $index }}.json: {{ toJson $scene | quote }}
  {{- end }}
{{- end }}
