{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rag.name" . }}-metrics
  labels: {{- include "rag.serverLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # A server whose engine is down has the metrics that say so.
  publishNotReadyAddresses: true
  selector: {{- include "rag.serverLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8002, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{ merge (include "rag.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "rag.serverLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        # The alerts and dashboards look for this job, and tell servers apart by `instance`.
        - {action: replace, targetLabel: job, replacement: triton-rag}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
