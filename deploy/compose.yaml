# The server on the CPU, with Prometheus and Grafana. docs/monitoring.md has the commands.
#
# All three share the host's network and listen on its loopback alone, as `make serve` does.
# On a Docker network Triton, which has no authentication, would have to listen on every address.
name: triton-rag

x-triton-rag: &triton-rag
  build:
    context: ..
    dockerfile: build/Dockerfile
    target: cpu
  init: true
  network_mode: host
  # Triton hands tensors to each step through /dev/shm, where Docker allows 64 MB.
  shm_size: 2g
  environment:
    HF_TOKEN:
  # Other secrets, such as a hosted LLM's key and a bucket's AWS_* variables.
  env_file:
    - {path: secrets.env, required: false}
  volumes:
    - state:/data
    - type: bind
      source: ${DOCS:-../index/sample}
      target: /documents
      read_only: true
      # A misspelt folder must be an error, not an empty collection.
      bind: {create_host_path: false}
    - type: bind
      source: ../pipelines
      target: /pipelines
      read_only: true

services:
  index:
    <<: *triton-rag
    command: [index, --pipeline, "/pipelines/${PIPELINE:-cpu}.toml", /documents]

  server:
    <<: *triton-rag
    command: [serve, --pipeline, "/pipelines/${PIPELINE:-cpu}.toml"]
    depends_on:
      index: {condition: service_completed_successfully}
    restart: unless-stopped
    # server.drain_seconds, and time for Triton to unload.
    stop_grace_period: 70s

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.4.0
    network_mode: host
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin user}
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/service.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  grafana:
