{{- if .Values.indexing.enabled }}
{{- $role := list . .Values.indexing }}
{{- if and (not .Values.indexing.documentsClaim) (has "/documents" .Values.indexing.args) }}
{{- fail "set indexing.documentsClaim, or name other sources in indexing.args" }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "rag.name" . }}-index
  labels: {{- include "rag.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.indexing.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels:
            {{- include "rag.labels" . | nindent 12 }}
            app.kubernetes.io/component: indexing
        spec:
          {{- include "rag.pod" $role | trim | nindent 10 }}
          # A container that restarts in place keeps its home, and so its finished embeddings.
          restartPolicy: OnFailure
          containers:
            - name: index
              {{- include "rag.container" $role | nindent 14 }}
              args: {{ concat (list "index" "--pipeline" "/etc/triton-rag/pipeline.toml") .Values.indexing.args | toJson }}
              volumeMounts:
                {{- include "rag.mounts" (list . false) | nindent 16 }}
                {{- if .Values.indexing.documentsClaim }}
                - {name: documents, mountPath: /documents, readOnly: true}
                {{- end }}
          volumes:
            {{- include "rag.volumes" $role | nindent 12 }}
            {{- with .Values.indexing.documentsClaim }}
            - name: documents
              persistentVolumeClaim: {claimName: {{ . | quote }}, readOnly: true}
            {{- end }}
{{- end }}
