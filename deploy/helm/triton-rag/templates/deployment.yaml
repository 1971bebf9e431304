{{- $role := list . .Values.server }}
{{- if not (or .Values.keysSecret (contains "oidc" .Values.pipeline)) }}
{{- fail "the gateway needs keys or a provider; set keysSecret, or [gateway.oidc] in the pipeline" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.serverLabels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.server.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ mul (add .Values.server.startupMinutes 10) 60 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "rag.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "rag.serverLabels" . | nindent 8 }}
        triton-rag/serves: {{ .Values.canaryOf | default .Release.Name | quote }}
      annotations:
        checksum/pipeline: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      {{- include "rag.pod" $role | trim | nindent 6 }}
      # The pause before the stop, the drain, and time for Triton to unload.
      terminationGracePeriodSeconds: {{ add 10 .Values.server.drainSeconds 40 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rag.serverLabels" . | nindent 14 }}
      {{- if .Values.keysSecret }}
      initContainers:
        # A file mounted with subPath never changes, so a revoked key would go on working.
        - name: link-keys
          {{- include "rag.image" . | nindent 10 }}
          command: [sh, -c, "mkdir -p /data/home && ln -sf /etc/triton-rag-keys/keys.json /data/home/"]
          volumeMounts:
            - {name: data, mountPath: /data}
      {{- end }}
      containers:
        - name: server
          {{- include "rag.container" $role | nindent 10 }}
          args: [serve, --pipeline, /etc/triton-rag/pipeline.toml]
          ports:
            - {name: gateway, containerPort: 8080}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            {{- include "rag.probe" . | nindent 12 }}
            failureThreshold: {{ mul .Values.server.startupMinutes 6 }}
          readinessProbe:
            {{- include "rag.probe" . | nindent 12 }}
            failureThreshold: 1
          # The server restarts Triton and the engine itself, and a new container cannot mend a hosted LLM.
          # So this asks only whether the gateway still answers.
          livenessProbe:
            httpGet: {path: /, port: gateway}
            timeoutSeconds: 10
            periodSeconds: 10
            failureThreshold: 12
          # Requests keep arriving until every node has dropped this pod from the Service.
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          volumeMounts:
            {{- include "rag.mounts" (list . (not .Values.shared.writable)) | nindent 12 }}
            {{- if .Values.keysSecret }}
            - {name: keys, mountPath: /etc/triton-rag-keys, readOnly: true}
            {{- end }}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        {{- include "rag.volumes" $role | nindent 8 }}
        {{- with .Values.keysSecret }}
        - name: keys
          secret: {secretName: {{ . | quote }}}
        {{- end }}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: {{ .Values.server.sharedMemory | quote }}}
