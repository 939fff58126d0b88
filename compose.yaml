# Playprint on PostgreSQL. See docs/deployment.md.
x-playprint: &playprint
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    database:
      condition: service_healthy
  environment:
    PLAYPRINT_DATABASE_URL: postgresql://playprint@database/playprint
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    PLAYPRINT_PUBLIC_URL: ${PLAYPRINT_PUBLIC_URL:-}
    # A proxy on the host arrives from the gateway of Docker's private network.
    PLAYPRINT_TRUSTED_PROXIES: 172.16.0.0/12,192.168.0.0/16

services:
  web:
    <<: *playprint
    command: [serve, --no-worker]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  worker:
    <<: *playprint
    command: [worker]
    healthcheck:
      disable: true
    deploy:
      replicas: 2

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: playprint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=playprint]
      interval: 5s
      start_period: 60s

volumes:
  data:
  postgres:
