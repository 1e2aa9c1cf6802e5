# A farm on one machine: docker compose up --detach --wait
# Workers hold the engine's socket, which makes them root on its machine. See docs/guides/run-a-farm.md.
#
# Every `up` reads these variables again, so keep them set:
#   WORKERS                                  the number of workers, each with four slots
#   ANTHROPIC_API_KEY, OPENAI_API_KEY, ...   provider keys: see the worker's `environment`, and add any other there
#   ANTHROPIC_BASE_URL, OPENAI_BASE_URL      for the mock, export what `MOCK_HOST=172.17.0.1 npm run mock` prints
#   COORDINATOR_ADDRESS, PROMETHEUS_ADDRESS  where each is published; Prometheus has no password
#   ENGINE_SOCKET                            the socket of the engine that Compose runs on
#   NODE_IMAGE, PYTHON_IMAGE                 base images, which must be of the same Debian release
#   REDIS_IMAGE, PROMETHEUS_IMAGE
name: evalfarm

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local

x-evalfarm: &evalfarm
  <<: *confined
  image: evalfarm
  pull_policy: never
  init: true

# Not with `fetch`, which takes three times the CPU to load.
x-is-ready: &is-ready >-
  http.get(`http://127.0.0.1:$${process.argv[1]}/readyz`, ({ statusCode }) => process.exit(statusCode === 200 ? 0 : 1))

x-health: &health
  interval: 5s
  timeout: 5s
  start_period: 60s

services:
  # Builds the service image, and makes each secret that does not exist yet.
  secrets:
    <<: *evalfarm
    build:
      context: .
      dockerfile: docker/service.Dockerfile
      args: [NODE_IMAGE]
    restart: "no"
    user: "0:0"
    network_mode: none
    entrypoint:
      - sh
      - -ec
      - |
        for file in /secrets/redis/password /secrets/worker/token; do
          test -s $$file || node -p 'crypto.randomBytes(32).toString("hex")' >$$file
        done
    volumes:
      - redis-secret:/secrets/redis
      - worker-secret:/secrets/worker

  # Builds the default sandbox image, in the engine where the workers will look for it.
  sandbox-image:
    <<: *confined
    image: evalfarm-sandbox
    pull_policy: never
    build:
      context: docker
      dockerfile: sandbox.Dockerfile
      args: [NODE_IMAGE, PYTHON_IMAGE]
    restart: "no"
    network_mode: none
    entrypoint: ["true"]

  redis:
    <<: *confined
    image: ${REDIS_IMAGE:-redis:7-alpine}
    user: "999:999"
    entrypoint:
      - sh
      - -ec
      - |
        password=$$(cat /secrets/redis/password)
        exec redis-server --requirepass "$$password" --save "" --maxmemory-policy noeviction
    volumes:
      - redis-secret:/secrets/redis:ro
    networks: [queue]
    healthcheck:
      <<: *health
      test: REDISCLI_AUTH=$$(cat /secrets/redis/password) redis-cli ping | grep -q PONG
      interval: 2s
    depends_on:
      secrets: { condition: service_completed_successfully }

  coordinator:
    <<: *evalfarm
    entrypoint:
      - sh
      - -ec
      - |
        export EVALFARM_REDIS_URL="redis://:$$(cat /secrets/redis/password)@redis"
        export EVALFARM_WORKER_TOKEN="$$(cat /secrets/worker/token)"
        exec evalfarm coordinator --store /data/store --host 0.0.0.0 --port 7400 --operator-config /etc/evalfarm/operator.toml
    volumes:
      - data:/data
      - redis-secret:/secrets/redis:ro
      - worker-secret:/secrets/worker:ro
      - ./docker/operator.toml:/etc/evalfarm/operator.toml:ro
    tmpfs: [/tmp]
    networks: [default, queue]
    ports: ["${COORDINATOR_ADDRESS:-127.0.0.1:7400}:7400"]
    healthcheck:
      <<: *health
      test: [CMD, node, -e, *is-ready, "7400"]
    depends_on:
      redis: { condition: service_healthy }

  worker:
    <<: *evalfarm
    # The socket's owner, since its group differs from one machine to the next.
    user: "0:0"
    entrypoint:
      - sh
      - -ec
      - |
        export EVALFARM_REDIS_URL="redis://:$$(cat /secrets/redis/password)@redis"
        export EVALFARM_TOKEN="$$(cat /secrets/worker/token)"
        exec evalfarm worker --driver docker --concurrency 4 --drain-seconds 600 --metrics-host 0.0.0.0 --metrics-port 7402
    # The drain, and time to remove sandboxes after it.
    stop_grace_period: 660s
    environment:
      EVALFARM_URL: http://coordinator:7400
      EVALFARM_OPERATOR_CONFIG: /etc/evalfarm/operator.toml
      DOCKER_HOST: unix:///run/engine.sock
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      AWS_ACCESS_KEY_ID:
      AWS_BEARER_TOKEN_BEDROCK:
      AWS_ENDPOINT_URL_BEDROCK_RUNTIME:
      AWS_REGION:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AZURE_OPENAI_API_KEY:
      AZURE_OPENAI_ENDPOINT:
      GEMINI_API_KEY:
      GOOGLE_GEMINI_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    volumes:
      - ${ENGINE_SOCKET:-/var/run/docker.sock}:/run/engine.sock
      - redis-secret:/secrets/redis:ro
      - worker-secret:/secrets/worker:ro
      - ./docker/operator.toml:/etc/evalfarm/operator.toml:ro
      - /tmp
    networks: [default, queue]
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      <<: *health
      test: [CMD, node, -e, *is-ready, "7402"]
    depends_on:
      coordinator: { condition: service_healthy }
      sandbox-image: { condition: service_completed_successfully }

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/evalfarm/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - metrics:/prometheus
      - ./monitoring:/etc/evalfarm:ro
    ports: ["${PROMETHEUS_ADDRESS:-127.0.0.1:9090}:9090"]

networks:
  queue:
    internal: true

volumes:
  data:
  metrics:
  redis-secret:
  worker-secret:
