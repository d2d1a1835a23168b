"""The source of dashboards/: Grafana's dashboards, Prometheus's alert rules, and their tests."""
