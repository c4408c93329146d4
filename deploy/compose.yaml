# GATEWAY_KEY=choose-one docker compose -f deploy/compose.yaml up --build
name: gateway

services:
  gateway:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: toolstream-gateway:0.2.0
    ports: ["127.0.0.1:8484:8484"]
    environment:
      GATEWAY_CONFIG: /etc/gateway/gateway.yaml
      GATEWAY_KEY: ${GATEWAY_KEY:?set it to the key that your application will send}
      # Each of these that is set becomes a provider.
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      GEMINI_API_KEY:
    volumes:
      - ./gateway.yaml:/etc/gateway/gateway.yaml:ro
      - gateway:/var/lib/gateway   # the store, if the config names no other
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 70s   # drain_timeout, and time to spare
    depends_on: [valkey]
    restart: unless-stopped

  valkey:
    image: valkey/valkey:9.1-alpine
    command: [valkey-server, --appendonly, "yes"]   # so that spend survives a restart
    volumes: ["valkey:/data"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gateway.json
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gateway.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/gateway.json:ro
    restart: unless-stopped

volumes:
  gateway:
  valkey:
