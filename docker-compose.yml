# docker compose up --detach && docker compose exec moorage moorage token
name: moorage

services:
  moorage:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:3001:3001"
    env_file:
      - path: moorage.env # Settings and providers' keys, one NAME=value a line.
        required: false
    volumes:
      - data:/data
      - workspace:/workspace
    shm_size: 1gb # Chromium and the desktop outgrow the default.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
  workspace:
