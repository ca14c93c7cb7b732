# The API, a worker and Redis on one host. docs/deploying.md has the steps.
name: gateway

x-gateway: &gateway
  build: ../..
  restart: unless-stopped
  stop_grace_period: 30s # it takes up to 25 s to finish what is in flight
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy
  environment:
    GATEWAY_REDIS_URL: redis://redis:6379/0
    GATEWAY_SECRETS_DIR: /run/secrets
  networks: [default, store]
  volumes:
    - ./gateway.toml:/etc/gateway/gateway.toml:ro
    - ${TEMPLATES:-../../templates}:/etc/gateway/templates:ro
  secrets:
    - keys__app__secret
    - keys__admin__secret
    - webhook__secret
    - email__password
    - sms__auth_token

services:
  api:
    <<: *gateway
    command: [api]
    ports: ["127.0.0.1:8000:8000"] # put a proxy with TLS in front

  worker:
    <<: *gateway
    command: [worker, --listen, "0.0.0.0:8000"]

  # One server, with no failover. For that, run a master and two replicas on three hosts: see docs/deploying.md.
  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    entrypoint: [sh, /start-redis, /data, docker-entrypoint.sh]
    command:
      [redis-server, --appendonly, "yes", --appendfsync, always, --save, "",
       --maxmemory, 1gb, --maxmemory-policy, noeviction]
    networks: [store]
    volumes: ["redis:/data", "../kubernetes/start-redis:/start-redis:ro"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60

networks:
  store:
    internal: true

volumes:
  redis:

secrets:
  keys__app__secret: { file: secrets/keys__app__secret }
  keys__admin__secret: { file: secrets/keys__admin__secret }
  webhook__secret: { file: secrets/webhook__secret }
  email__password: { file: secrets/email__password }
  sms__auth_token: { file: secrets/sms__auth_token }
