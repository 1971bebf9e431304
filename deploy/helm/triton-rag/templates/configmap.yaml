{{- if and .Values.serviceMonitor.enabled (not .Values.networkPolicy.enabled) }}
{{- fail "serviceMonitor opens Triton's ports, which take no key; keep networkPolicy.enabled" }}
{{- end }}
{{- if and .Values.shared.url (not (hasPrefix "s3://" .Values.shared.url)) }}
{{- fail "shared.url must start with s3://; for a folder, set shared.claim instead" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.labels" . | nindent 4 }}
data:
  values.toml: {{ .Values.pipeline | quote }}
  pipeline.toml: |
    extends = "./values.toml"

    [index]
    shared = {{ .Values.shared.url | default "/shared" | quote }}

    [server]
    host = {{ ternary "0.0.0.0" "127.0.0.1" .Values.serviceMonitor.enabled | quote }}
    http_port = 8000
    grpc_port = 8001
    metrics_port = 8002
    drain_seconds = {{ int .Values.server.drainSeconds }}

    [gateway]
    enabled = true
    host = "0.0.0.0"
    port = 8080
