{{- if and .Values.watchNamespace .Values.chipFaultsRole }}
{{- /* Releases of one name in several namespaces meet here. */}}
{{- $name := printf "%s.%s" (include "tandem.name" .) .Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}.chip-faults
  namespace: kube-system
  labels: {{- include "tandem.labels" . | nindent 4 }}
rules:
  # The device plugin keeps one for each node, and RBAC cannot select by label.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}.chip-faults
  namespace: kube-system
  labels: {{- include "tandem.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}.chip-faults
subjects:
  - kind: ServiceAccount
    name: {{ include "tandem.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
