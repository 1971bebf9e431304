{{/* Short enough for a CronJob's name, once it has its suffix. */}}
{{- define "rag.name" -}}
{{ .Release.Name | trunc 44 | trimSuffix "-" }}
{{- end }}

{{- define "rag.labels" -}}
app.kubernetes.io/name: triton-rag
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rag.serverLabels" -}}
{{ include "rag.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "rag.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The next three take the root, and the values of the server or of the indexing job. */}}
{{- define "rag.pod" -}}
{{- $root := index . 0 }}{{ $role := index . 1 -}}
{{- with $root.Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $role.nodeSelector }}
tolerations: {{ toJson $role.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "rag.container" -}}
{{- $root := index . 0 }}{{ $role := index . 1 -}}
{{- $resources := deepCopy $role.resources }}
{{- if $role.gpus }}
{{- $cards := dict "nvidia.com/gpu" (int $role.gpus) }}
{{- $resources = mergeOverwrite $resources (dict "limits" $cards "requests" $cards) }}
{{- end -}}
{{ include "rag.image" $root }}
resources: {{ toJson $resources }}
env:
  - {name: HF_HOME, value: /data/cache/huggingface}
{{- with $root.Values.envSecret }}
envFrom:
  - secretRef: {name: {{ . | quote }}}
{{- end }}
{{- end }}

{{- define "rag.volumes" -}}
{{- $root := index . 0 }}{{ $role := index . 1 -}}
- name: pipeline
  configMap: {name: {{ include "rag.name" $root | quote }}}
- name: data
  {{ include "rag.claimOrEmpty" $role.homeClaim }}
- name: cache
  {{ include "rag.claimOrEmpty" $root.Values.cacheClaim }}
{{- if not $root.Values.shared.url }}
- name: shared
  {{ include "rag.claimOrEmpty" (required "set shared.url or shared.claim" $root.Values.shared.claim) }}
{{- end }}
{{- end }}

{{/* Takes the root, and whether the shared folder is read-only. */}}
{{- define "rag.mounts" -}}
{{- $shared := (index . 0).Values.shared -}}
- {name: pipeline, mountPath: /etc/triton-rag, readOnly: true}
- {name: data, mountPath: /data}
- {name: cache, mountPath: /data/cache}
{{- if not $shared.url }}
- {name: shared, mountPath: /shared, subPath: {{ $shared.folder | quote }}, readOnly: {{ index . 1 }}}
{{- end }}
{{- end }}

{{- define "rag.claimOrEmpty" -}}
{{ if . }}persistentVolumeClaim: {claimName: {{ . | quote }}}{{ else }}emptyDir: {}{{ end }}
{{- end }}

{{/* Triton's own readiness route stays 200 when the engine is dead, so this asks the `health` model. */}}
{{- define "rag.probe" -}}
exec:
  command: [/opt/triton-rag/build/probe, "8000"]
timeoutSeconds: 10
periodSeconds: 10
{{- end }}
