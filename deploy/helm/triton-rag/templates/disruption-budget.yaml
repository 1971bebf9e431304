apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rag.serverLabels" . | nindent 6 }}
