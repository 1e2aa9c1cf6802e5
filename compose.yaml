# A farm on one machine: docker compose up --detach --wait
# Workers hold the engine's socket, which makes them root on its machine. See docs/guides/run-a-farm.md.
#
# Every `up` reads these variables again, so keep them set:
#   COMPOSE_PROFILES                         `cluster` adds Postgres, S3 and a second coordinator. Its first `up` must
#                                            follow a `down`, and moves the farm's runs there for good
#   WORKERS                                  the number of workers, each with four slots
#   ANTHROPIC_API_KEY, OPENAI_API_KEY, ...   provider keys: see the worker's `environment`, and add any other there
#   ANTHROPIC_BASE_URL, OPENAI_BASE_URL      for the mock, export what `MOCK_HOST=172.17.0.1 npm run mock` prints
#   COORDINATOR_ADDRESS, PROMETHEUS_ADDRESS  where each is published; Prometheus has no password
#   COORDINATOR_2_ADDRESS
#   ENGINE_SOCKET                            the socket of the engine that Compose runs on
#   NODE_IMAGE, PYTHON_IMAGE                 base images, which must be of the same Debian release
#   REDIS_IMAGE, PROMETHEUS_IMAGE, POSTGRES_IMAGE, SEAWEEDFS_IMAGE
#
# With `cluster`, make a token with:
#   docker compose exec coordinator sh -c '. /data/cluster.env && evalfarm token create --name ops --role admin'
# and back up with `pg_dump -U evalfarm postgres` in `postgres`, followed by a copy of the volume of `s3`.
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

  coordinator: &coordinator
    <<: *evalfarm
    entrypoint:
      - sh
      - -ec
      - |
        export EVALFARM_REDIS_URL="redis://:$$(cat /secrets/redis/password)@redis"
        export EVALFARM_WORKER_TOKEN="$$(cat /secrets/worker/token)"
        export EVALFARM_STORE=/data/store
        test ! -e /data/cluster.env || . /data/cluster.env
        exec evalfarm coordinator --host 0.0.0.0 --port 7400 --operator-config /etc/evalfarm/operator.toml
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
      migrate: { condition: service_completed_successfully, required: false }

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
        test ! -e /secrets/worker/cluster || export EVALFARM_URL=$$EVALFARM_URL,http://coordinator-2:7400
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

  cluster-secrets:
    <<: *evalfarm
    profiles: [cluster]
    restart: "no"
    user: "0:0"
    network_mode: none
    entrypoint:
      - sh
      - -ec
      - |
        for file in /secrets/postgres/password /secrets/s3/key; do
          test -s $$file || node -p 'crypto.randomBytes(32).toString("hex")' >$$file
        done
        touch /secrets/worker/cluster
    volumes:
      - postgres-secret:/secrets/postgres
      - s3-secret:/secrets/s3
      - worker-secret:/secrets/worker
    depends_on:
      secrets: { condition: service_completed_successfully }

  postgres:
    <<: *confined
    profiles: [cluster]
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    user: "999:999"
    entrypoint:
      - sh
      - -ec
      - |
        cd /var/lib/postgresql/data
        if test ! -e farm; then
          rm -rf new
          initdb -D new -U evalfarm --pwfile /secrets/postgres/password -A scram-sha-256 -E UTF8 --locale C
          echo 'host all all all scram-sha-256' >>new/pg_hba.conf
          mv new farm
        fi
        exec postgres -D farm -h '*' -k /tmp
    stop_signal: SIGINT
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-secret:/secrets/postgres:ro
    tmpfs: [/tmp]
    networks: [queue]
    healthcheck:
      <<: *health
      test: pg_isready -h 127.0.0.1 -U evalfarm -d postgres
    depends_on:
      cluster-secrets: { condition: service_completed_successfully }

  # Only its S3 service listens beyond its own container.
  s3:
    <<: *confined
    profiles: [cluster]
    image: ${SEAWEEDFS_IMAGE:-chrislusf/seaweedfs:4.18}
    user: "0:0"
    entrypoint:
      - sh
      - -ec
      - |
        export AWS_ACCESS_KEY_ID=evalfarm AWS_SECRET_ACCESS_KEY="$$(cat /secrets/s3/key)"
        cd /blobs
        exec weed server -dir=/blobs -ip=127.0.0.1 -master.peers=none -master.telemetry=false \
          -master.volumeSizeLimitMB=1024 -volume.max=10000 -volume.preStopSeconds=0 \
          -s3 -s3.ip.bind=0.0.0.0 -s3.iam=false -s3.port.iceberg=0
    volumes:
      - blobs:/blobs
      - s3-secret:/secrets/s3:ro
    tmpfs: [/tmp]
    networks: [queue]
    # It also makes the bucket.
    healthcheck:
      <<: *health
      test: >-
        wget -qO- http://127.0.0.1:8333/healthz && { wget -qO /dev/null http://127.0.0.1:8888/buckets/evalfarm/ ||
        { echo s3.bucket.create -name evalfarm | weed shell -master 127.0.0.1:9333; false; }; }
    depends_on:
      cluster-secrets: { condition: service_completed_successfully }

  # Copies any earlier farm, and only then turns the coordinators to Postgres and S3.
  migrate:
    <<: *evalfarm
    profiles: [cluster]
    restart: "no"
    entrypoint:
      - sh
      - -ec
      - |
        test ! -e /data/cluster.env || exit 0
        cat >/data/next.env <<EOF
        export EVALFARM_STORE=postgres://evalfarm@postgres/postgres PGPASSWORD=$$(cat /secrets/postgres/password)
        export EVALFARM_BLOBS=s3://evalfarm AWS_ENDPOINT_URL=http://s3:8333
        export AWS_ACCESS_KEY_ID=evalfarm AWS_SECRET_ACCESS_KEY=$$(cat /secrets/s3/key)
        EOF
        . /data/next.env
        test ! -e /data/store || TMPDIR=/data evalfarm migrate --from /data/store
        mv /data/next.env /data/cluster.env
        # A backup of the old store, or a token revoked in it, would otherwise seem to work.
        test ! -e /data/store || mv /data/store /data/store.migrated
        echo "The store is in Postgres. See /data/cluster.env." >/data/store
    volumes:
      - data:/data
      - postgres-secret:/secrets/postgres:ro
      - s3-secret:/secrets/s3:ro
    networks: [queue]
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }

  coordinator-2:
    <<: *coordinator
    profiles: [cluster]
    ports: ["${COORDINATOR_2_ADDRESS:-127.0.0.1:7401}:7400"]
    depends_on:
      redis: { condition: service_healthy }
      migrate: { condition: service_completed_successfully }

networks:
  queue:
    internal: true

volumes:
  blobs:
  data:
  metrics:
  postgres:
  postgres-secret:
  redis-secret:
  s3-secret:
  worker-secret:
