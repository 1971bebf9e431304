{{- if .Values.autoscaling.enabled }}
{{- if not .Values.serviceMonitor.enabled }}
{{- fail "autoscaling reads the servers' metrics; set serviceMonitor.enabled too" }}
{{- end }}
{{- $ours := printf `namespace="%s",service="%s-metrics"` .Release.Namespace (include "rag.name" .) }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ include "rag.name" . | quote }}}
  minReplicaCount: {{ int .Values.server.replicas }}
  maxReplicaCount: {{ int .Values.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      # A new server takes minutes to help, and the backlog stays until it does.
      behavior:
        scaleUp:
          policies: [{type: Pods, value: 2, periodSeconds: 180}]
        scaleDown:
          stabilizationWindowSeconds: 900
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      name: backlog
      metadata:
        serverAddress: {{ .Values.autoscaling.prometheusUrl | quote }}
        threshold: {{ .Values.autoscaling.backlog | quote }}
        query: >-
          sum(avg_over_time(nv_inference_pending_request_count{model="admit",{{ $ours }}}[1m]))
          + sum(avg_over_time(rag_admit_waiting{ {{- $ours -}} }[1m]))
    # Servers that just keep up have no backlog, and must not be taken away for that.
    - type: prometheus
      name: utilization
      metadata:
        serverAddress: {{ .Values.autoscaling.prometheusUrl | quote }}
        threshold: {{ .Values.autoscaling.utilization | quote }}
        query: >-
          sum(sum by (instance) (avg_over_time(rag_tickets_used{ {{- $ours -}} }[1m]))
          / sum by (instance) (rag_tickets{ {{- $ours -}} }))
{{- end }}
