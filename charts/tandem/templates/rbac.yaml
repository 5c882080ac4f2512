{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "tandem.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "tandem.name" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
rules:
  - apiGroups: [serving.tandem.dev]
    resources: [pddeployments]
    verbs: [get, list, watch]
  - apiGroups: [serving.tandem.dev]
    resources: [pdscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [serving.tandem.dev]
    resources: [pddeployments/status, pdscalers/status]
    verbs: [patch]
  # Clusters that check owner references demand this for blockOwnerDeletion.
  - apiGroups: [serving.tandem.dev]
    resources: [pddeployments/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [get, list, watch, create, patch, delete]
  # To read each leader's /status.
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch]
  {{- if ne (toString .Values.issueCertificates) "false" }}
  # RBAC cannot select by label, but the operator lists and watches only its own.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
  {{- end }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  # Listed to learn why the kubelet does not start a pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "tandem.name" . }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "tandem.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tandem.name" . }}
    namespace: {{ .Release.Namespace | quote }}
