apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    isDefault: true
    jsonData:
      # Prometheus's scrape_interval. Grafana derives the window of every rate from it.
      timeInterval: 15s
