# Everything but the Macs. See docs/operations.md.
#
#   echo HIBIKI_SERVER_IP=192.168.1.10 > .env     # this machine, as the workers reach it
#   docker compose up --build --detach --wait

name: hibiki

x-long-running: &long-running
  restart: unless-stopped
  logging:
    driver: local  # It rotates.
  depends_on:
    secrets: { condition: service_completed_successfully }

x-api-image: &api-image
  context: ..
  dockerfile: docker/Dockerfile
  target: api

services:
  # Each service's secrets have a volume of their own, so that it sees no others.
  secrets:
    build: *api-image
    command: [python, /setup/make_secrets.py, /secrets, "${HIBIKI_SERVER_IP:?put this machine's IP address in docker/.env}"]
    env_file: [{ path: .env, required: false }]
    user: root
    network_mode: none
    healthcheck: { disable: true }
    volumes:
      - ./setup:/setup:ro
      - operator-secrets:/secrets/operator
      - redis-secrets:/secrets/redis
      - garage-secrets:/secrets/garage
      - api-secrets:/secrets/api
      - worker-secrets:/secrets/worker
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana

  redis:
    <<: *long-running
    image: redis:8.12
    command: [redis-server, /etc/redis.conf, --maxmemory, "${HIBIKI_REDIS_MEMORY:-4gb}"]
    ports: ["${HIBIKI_SERVER_IP}:6380:6380"]
    volumes:
      - ./redis.conf:/etc/redis.conf:ro
      - redis-secrets:/secrets:ro
      - redis-data:/data

  garage:
    <<: *long-running
    image: dxflrs/garage:v2.5.0
    command: [/garage, --config, /etc/garage.toml, server]
    environment:
      RUST_LOG: warn  # At `info` it logs every request's URL.
    ports: ["${HIBIKI_SERVER_IP}:3900:3900"]
    volumes:
      - ./garage.toml:/etc/garage.toml:ro
      - garage-secrets:/secrets:ro
      - garage-data:/var/lib/garage

  bucket:
    build: *api-image
    env_file: [{ path: .env, required: false }]
    command: [python, /setup/make_bucket.py, /secrets, "http://garage:3903", "http://garage:3900"]
    healthcheck: { disable: true }
    depends_on: [garage]
    volumes:
      - ./setup:/setup:ro
      - garage-secrets:/secrets:ro

  api:
    <<: *long-running
    build: *api-image
    env_file: [{ path: .env, required: false }]
    environment:
      HIBIKI_ENV_FILE: /secrets/api.env
      # Keys in .env reach it through that file, which it reads again without a restart.
      HIBIKI_API_KEYS: ""
    ports: ["${HIBIKI_SERVER_IP}:8000:8000"]
    stop_grace_period: 30s
    depends_on:
      bucket: { condition: service_completed_successfully }
      redis: { condition: service_started }
    volumes:
      - api-secrets:/secrets:ro
      # Empty. It shows the API how full the disk is that Garage shares with Redis.
      - disk-gauge:/disk:ro

  prometheus:
    <<: *long-running
    image: prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/hibiki/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]  # It has no login.
    volumes:
      - ./prometheus:/etc/hibiki:ro
      - prometheus-secrets:/secrets:ro
      - prometheus-data:/prometheus

  grafana:
    <<: *long-running
    image: grafana/grafana:13.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/hibiki.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["${HIBIKI_SERVER_IP}:3000:3000"]
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana-secrets:/secrets:ro
      - grafana-data:/var/lib/grafana

  # A worker on this machine's CPU, to try the stack: docker compose --profile worker up ...
  worker:
    <<: *long-running
    profiles: [worker]
    build: { <<: *api-image, target: worker }
    hostname: compose-worker
    environment:
      HIBIKI_ENV_FILE: /secrets/local.env
      HIBIKI_MODEL_ID: ${HIBIKI_MODEL_ID:-digits}
    stop_grace_period: 90s
    depends_on: [api]
    volumes:
      - worker-secrets:/secrets:ro
      - models:/home/hibiki/.cache/huggingface

volumes:
  operator-secrets:
  redis-secrets:
  garage-secrets:
  api-secrets:
  worker-secrets:
  prometheus-secrets:
  grafana-secrets:
  redis-data:
  garage-data:
  disk-gauge:
  prometheus-data:
  grafana-data:
  models:
