# docs/kubernetes.md explains these.

image:
  repository: triton-rag
  # Empty means the chart's appVersion.
  tag: ""
  pullSecrets: []

# A pipeline file. The chart sets the addresses, the ports, server.drain_seconds and index.shared.
pipeline: |
  extends = "gpu-trtllm"

# Where releases are shared: an s3:// URL, or else a folder of a ReadWriteMany claim.
shared:
  url: ""
  claim: triton-rag-releases
  folder: releases
  # Lets the servers write to that folder, which uploads need.
  writable: false

# A Secret with the gateway's keys.json. It may be empty if the pipeline has [gateway.oidc].
keysSecret: triton-rag-keys
# A Secret whose entries become variables, such as HF_TOKEN, AWS_ACCESS_KEY_ID and a hosted LLM's key.
envSecret: ""
serviceAccountName: ""
# A ReadWriteMany claim for models and compiled kernels. Without one, each new pod makes them again.
cacheClaim: ""

server:
  replicas: 2
  gpus: 1
  resources:
    requests: {cpu: 8, memory: 48Gi}
  sharedMemory: 16Gi
  startupMinutes: 60
  drainSeconds: 30
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# The name of another Helm release of this chart. Its Service then sends these pods their share.
canaryOf: ""

networkPolicy:
  enabled: true
  # Who may reach the gateway. Empty means anyone.
  gatewayFrom: []
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
      podSelector:
        matchLabels: {app.kubernetes.io/name: prometheus}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# Needs KEDA and the ServiceMonitor. server.replicas is the least.
autoscaling:
  enabled: false
  maxReplicas: 8
  prometheusUrl: http://prometheus-operated.monitoring:9090
  # Waiting requests for each replica.
  backlog: 32
  # The share of tickets in use.
  utilization: 0.7

indexing:
  enabled: true
  schedule: "0 * * * *"
  # Mounted at /documents. It may be empty if the sources are buckets and repositories.
  documentsClaim: triton-rag-documents
  # For `triton-rag index`.
  args: [/documents]
  # A claim for the job's home. Without one, each run downloads the releases and any remote source.
  homeClaim: ""
  # 1 if the pipeline has encoder.gpus, and otherwise 0.
  gpus: 1
  resources:
    requests: {cpu: 4, memory: 8Gi}
  nodeSelector: {}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
