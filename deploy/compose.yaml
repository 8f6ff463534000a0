# Two servers on one PostgreSQL book: POSTGRES_PASSWORD=... docker compose --file deploy/compose.yaml up
x-oncebook: &oncebook
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    ONCEBOOK_DB: postgres://oncebook@database/oncebook
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}

services:
  database:
    image: postgres:15
    environment:
      POSTGRES_USER: oncebook
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: [data:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oncebook]
      interval: 2s
      retries: 30
  init:
    <<: *oncebook
    command: [init]
    depends_on: {database: {condition: service_healthy}}
  server:
    <<: *oncebook
    depends_on: {init: {condition: service_completed_successfully}}
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8080-8081:8080"]
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:
