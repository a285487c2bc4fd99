# One machine. Kafka has no password and no replica here, so every port is published on loopback only.
name: sidecart

x-sidecart: &sidecart
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment: &environment
    SIDECART_BROKER: kafka:19092
  depends_on:
    kafka:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 2m
    restart: unless-stopped

  worker:
    <<: *sidecart
    command: [worker]
    deploy:
      replicas: ${WORKERS:-2}
    # A volume with no name, so that each replica has its own. A lost one is restored from Kafka.
    # Through `unpacked`, the replicas share a large model's memory.
    volumes: [/data, "model:/model:ro", "unpacked:/data/.cache/sidecart/models"]

  learner:
    <<: *sidecart
    command: [learner]
    volumes: ["learner:/data", "model:/model"]

  gateway:
    <<: *sidecart
    command: [gateway, --host, 0.0.0.0]
    environment:
      <<: *environment
      SIDECART_GATEWAY_KEY: ${SIDECART_GATEWAY_KEY:?make one with `openssl rand -hex 32`}
      SIDECART_GATEWAY_ORIGINS: ${SIDECART_GATEWAY_ORIGINS:-}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["gateway:/data", "model:/model:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/sidecart/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/sidecart.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/sidecart.yaml:ro
      - ./grafana/dashboard.json:/etc/sidecart/dashboard.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  kafka:
  model:
  unpacked:
  learner:
  gateway:
  prometheus:
  grafana:
