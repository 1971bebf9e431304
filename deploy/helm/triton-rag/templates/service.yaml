{{- if not .Values.canaryOf }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rag.name" . | quote }}
  labels: {{- include "rag.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  # This release's servers, and those of its canary.
  selector:
    triton-rag/serves: {{ .Release.Name | quote }}
  ports:
    - {name: gateway, port: {{ int .Values.service.port }}, targetPort: gateway}
{{- end }}
