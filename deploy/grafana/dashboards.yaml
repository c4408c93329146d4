apiVersion: 1
providers:
  - name: gateway
    type: file
    options: {path: /etc/grafana/dashboards}
