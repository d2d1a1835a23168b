global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamplg # the alerts and dashboards look for this name
    static_configs:
      - targets: ["node:9464"]
