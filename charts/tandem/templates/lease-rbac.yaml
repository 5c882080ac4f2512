apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "tandem.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "tandem.name" . | quote }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "tandem.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "tandem.name" . }}-lease
subjects:
  - kind: ServiceAccount
    name: {{ include "tandem.name" . }}
    namespace: {{ .Release.Namespace | quote }}
