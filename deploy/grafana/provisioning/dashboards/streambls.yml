apiVersion: 1

providers:
  - name: streambls
    type: file
    options:
      path: /var/lib/grafana/dashboards
