# A node, a demo feed, Prometheus and Grafana. From this folder:
#     GRAFANA_PASSWORD=... docker compose up --build
# Only the host's loopback reaches Grafana and the node, and the node takes only listed keys.

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local # rotates, unlike the default

x-streamplg: &streamplg
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/Dockerfile

services:
  # Runs once at each start. It keeps the keys that it has made before.
  prepare:
    <<: *streamplg
    command: [python, /opt/streamplg/demo.py, prepare, /var/lib/streamplg/node, /var/lib/streamplg/feed]
    restart: "no"
    network_mode: none
    healthcheck: { disable: true }
    volumes:
      - node-files:/var/lib/streamplg/node
      - feed-files:/var/lib/streamplg/feed

  node:
    <<: *streamplg
    command:
      - streamplg
      - serve
      - --config=/etc/streamplg/node.toml
      - --state-dir=/var/lib/streamplg/state
      - --listen=tcp://0.0.0.0:5555
      - --publish=tcp://0.0.0.0:5556
      - --requests=tcp://0.0.0.0:5557
      - --metrics=0.0.0.0:9464
      - --insecure-metrics # they have no password, so their port is not published
    depends_on:
      prepare: { condition: service_completed_successfully }
    stop_grace_period: 1m # for the last checkpoint
    ports: ["127.0.0.1:5555-5557:5555-5557"]
    networks: [sensors, metrics]
    volumes:
      - ./compose/streamplg:/etc/streamplg:ro
      - node-files:/var/lib/streamplg/node:ro
      - state:/var/lib/streamplg/state

  feed:
    <<: *streamplg
    command: [python, /opt/streamplg/demo.py, feed, /var/lib/streamplg/feed, "tcp://node:5557", "tcp://node:5556"]
    init: true
    depends_on:
      node: { condition: service_healthy }
    healthcheck: { disable: true }
    networks: [sensors]
    volumes:
      - feed-files:/var/lib/streamplg/feed:ro

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=1y
      - --storage.tsdb.retention.size=5GB
    networks: [metrics]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/node.json
    ports: ["127.0.0.1:3000:3000"]
    networks: [metrics, browser]
    volumes:
      - ./compose/grafana-source.yml:/etc/grafana/provisioning/datasources/streamplg.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/streamplg.yml:ro
      - ../dashboards/grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

networks:
  sensors:
  browser:
  metrics: { internal: true }

volumes:
  node-files:
  feed-files:
  state:
  prometheus:
  grafana:
