apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "tandem.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tandem.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      # One may go first if another stays, so an update needs no spare room.
      maxUnavailable: {{ if gt (int .Values.replicas) 1 }}1{{ else }}0{{ end }}
  selector:
    matchLabels: {{- include "tandem.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tandem.labels" . | nindent 8 }}
      {{- $annotations := deepCopy (default dict .Values.podAnnotations) }}
      {{- with .Values.scenes }}
      {{- /* Scenes are read at start, so a change must restart the operator. */}}
      {{- $_ := set $annotations "serving.tandem.dev/scenes-hash" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tandem.name" . }}
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tandem.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "tandem.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - tandem-operator
            - {{ printf "--image=%s" (include "tandem.image" .) | quote }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            - --lease={{ include "tandem.name" . }}
            - --lease-namespace={{ .Release.Namespace }}
            - --lease-seconds={{ .Values.leaseSeconds }}
            {{- with .Values.watchNamespace }}
            - --namespace={{ . }}
            {{- if not $.Values.chipFaultsRole }}
            - --no-chip-faults
            {{- end }}
            {{- end }}
            {{- if .Values.scenes }}
            - --scenes=/etc/tandem/scenes
          volumeMounts:
            - {name: scenes, mountPath: /etc/tandem/scenes, readOnly: true}
            {{- end }}
          env:
            - name: TANDEM_LOG_LEVEL
              value: {{ .Values.logLevel }}
            # Only the cluster's authority is trusted, yet the HTTP library would parse the system's
            # roots for each new connection.
            - name: SSL_CERT_FILE
              value: /dev/null
          ports:
            - name: probes
              containerPort: 8471
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- if .Values.scenes }}
      volumes:
        - name: scenes
          configMap:
            name: {{ include "tandem.name" . }}-scenes
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
