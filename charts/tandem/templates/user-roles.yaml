{{- if and .Values.aggregateRoles (not .Values.watchNamespace) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {{- include "tandem.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [serving.tandem.dev]
    resources: [pddeployments, pddeployments/status, pdscalers, pdscalers/scale, pdscalers/status]
    verbs: [get, list, watch]
---
# Kubernetes adds view to edit, and edit to admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {{- include "tandem.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [serving.tandem.dev]
    resources: [pddeployments]
    verbs: [create, update, patch, delete, deletecollection]
  # The operator creates and deletes them.
  - apiGroups: [serving.tandem.dev]
    resources: [pdscalers, pdscalers/scale]
    verbs: [update, patch]
{{- end }}
