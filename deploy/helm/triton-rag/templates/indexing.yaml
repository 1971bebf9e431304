{{- if .Values.indexing.enabled }}
{{- $role := list . .Values.indexing }}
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
                - {name: documents, mountPath: /documents, readOnly: true}
          volumes:
            {{- include "rag.volumes" $role | nindent 12 }}
            - name: documents
              persistentVolumeClaim:
                claimName: {{ required "set indexing.documentsClaim" .Values.indexing.documentsClaim | quote }}
                readOnly: true
{{- end }}
