# Two machines, with PostgreSQL and NATS. docs/guides/machines.md says what to put into `.env`.
# docker compose -f docker-compose.machines.yml up --detach
name: moorage-machines

x-settings: &settings
  MOORAGE_DATABASE_URL: postgresql://moorage:${POSTGRES_PASSWORD:?Choose one of letters and digits}@postgres/moorage
  MOORAGE_NATS_URL: nats://moorage:${NATS_PASSWORD:?Choose one of letters and digits}@nats:4222
  MOORAGE_SECRETS_KEY: ${MOORAGE_SECRETS_KEY:?Choose 32 characters or more}

x-machine: &machine
  build: .
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy
    nats:
      condition: service_started
  env_file:
    - path: moorage.env # Further settings and providers' keys, one NAME=value a line.
      required: false
  shm_size: 1gb # Chromium and the desktop outgrow the default.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  one:
    <<: *machine
    environment:
      <<: *settings
      MOORAGE_MACHINE: one
    ports: ["127.0.0.1:3001:3001"]
    volumes: ["one-data:/data", "one-workspace:/workspace"]

  two:
    <<: *machine
    environment:
      <<: *settings
      MOORAGE_MACHINE: two
    ports: ["127.0.0.1:3002:3001"]
    volumes: ["two-data:/data", "two-workspace:/workspace"]

  postgres:
    extends:
      file: docker-compose.postgres.yml
      service: postgres

  nats:
    image: nats:2
    restart: unless-stopped
    command: ["--user", "moorage", "--pass", "${NATS_PASSWORD}"]

volumes:
  one-data:
  one-workspace:
  two-data:
  two-workspace:
  postgres:
