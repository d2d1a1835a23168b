apiVersion: 1
providers:
  - name: streamplg
    type: file
    options: { path: /etc/grafana/dashboards }
