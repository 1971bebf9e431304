global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  # The alerts and dashboards look for this name.
  - job_name: triton-rag
    static_configs:
      - targets: ["127.0.0.1:8002"]
