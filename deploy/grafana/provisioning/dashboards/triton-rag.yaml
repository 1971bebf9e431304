apiVersion: 1
providers:
  - name: triton-rag
    folder: triton-rag
    type: file
    options:
      path: /etc/grafana/dashboards
