# POSTGRES_PASSWORD=… docker compose -f docker-compose.yml -f docker-compose.postgres.yml up --detach
services:
  moorage:
    environment:
      MOORAGE_DATABASE_URL: postgresql://moorage:${POSTGRES_PASSWORD:?Choose one of letters and digits}@postgres/moorage
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: moorage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose one of letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "moorage"]
      interval: 5s
      retries: 12

volumes:
  postgres:
