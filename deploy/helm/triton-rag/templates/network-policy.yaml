{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rag.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  # Triton's HTTP and gRPC ports take no key, so no rule opens them.
  ingress:
    - ports: [{port: 8080, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.gatewayFrom }}
    {{- if and .Values.serviceMonitor.enabled .Values.networkPolicy.metricsFrom }}
    - ports: [{port: 8002, protocol: TCP}]
      from: {{ toJson .Values.networkPolicy.metricsFrom }}
    {{- end }}
{{- end }}
