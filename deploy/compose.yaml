# A whole cluster on one Docker host: two servers behind a balancer, two hands, PostgreSQL and S3.
# docs/deploying.md says how to make the .env file that it needs.
name: drover

x-drover: &drover
  build: ..
  image: drover
  pull_policy: never
  restart: unless-stopped

x-server: &server
  <<: *drover
  command: [serve, --host, 0.0.0.0, --config, /etc/drover.yaml, --log-format, json]
  # Providers' keys, and any OTEL_ variables, come from here too.
  env_file: .env
  environment:
    DROVER_API_KEY: ${DROVER_API_KEY:?}
    DROVER_DATABASE_URL: postgres://drover:${POSTGRES_PASSWORD:?}@postgres/drover
    DROVER_BLOB_URL: s3://drover
    DROVER_MASTER_KEY: ${DROVER_MASTER_KEY:?}
    DROVER_HAND_TOKEN: ${DROVER_HAND_TOKEN:?}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: drover
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
  configs: [{ source: drover, target: /etc/drover.yaml }]
  networks: [front, storage]
  depends_on:
    postgres: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:7474/readyz"]
    interval: 5s
  mem_limit: 2g
  stop_grace_period: 45s

x-hand: &hand
  <<: *drover
  command: [hand, --join, "http://server-1:7474", --join, "http://server-2:7474", --data, /var/lib/hand]
  environment:
    DROVER_HAND_TOKEN: ${DROVER_HAND_TOKEN:?}
    DROVER_LOG_FORMAT: json
    XDG_CACHE_HOME: /var/cache
  # It makes namespaces, mounts and cgroups. So it is the sandbox, and not the container, that confines an agent.
  user: root
  privileged: true
  networks: [front]
  depends_on: [server-1, server-2]
  stop_grace_period: 130s

services:
  balancer:
    image: caddy:2
    restart: unless-stopped
    ports: ["127.0.0.1:7474:7474"]
    configs: [{ source: caddy, target: /etc/caddy/Caddyfile }]
    networks: [front]

  server-1: *server
  server-2: *server

  hand-1: { <<: *hand, volumes: ["hand-1:/var/lib/hand"] }
  hand-2: { <<: *hand, volumes: ["hand-2:/var/lib/hand"] }

  postgres:
    image: pgvector/pgvector:pg17
    restart: unless-stopped
    environment:
      POSTGRES_USER: drover
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [storage]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, drover]
      interval: 2s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -dir=/data, -s3, -master.telemetry=false, -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment:
      AWS_ACCESS_KEY_ID: drover
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
    volumes: ["s3:/data"]
    networks: [storage]

  # Waits for S3, and makes the bucket. 409 means that it is there already.
  bucket:
    <<: *drover
    restart: on-failure
    entrypoint: [sh, -c]
    command:
      - >-
        curl -sS -X PUT --retry 30 --retry-delay 1 --retry-all-errors -o /dev/null -w '%{http_code}'
        --aws-sigv4 aws:amz:us-east-1:s3 -u "drover:$$SECRET" http://s3:8333/drover | grep -E '200|409'
    environment:
      SECRET: ${S3_SECRET:?}
    networks: [storage]
    depends_on: [s3]

configs:
  drover:
    content: |
      public_url: ${PUBLIC_URL:-http://localhost:7474}
      node: { linger_seconds: 3 }
  caddy:
    content: |
      :7474 {
        reverse_proxy server-1:7474 server-2:7474 {
          health_uri /readyz
          health_interval 1s
          lb_try_duration 10s
        }
      }

networks:
  front:
  # SeaweedFS has other ports, which ask for no key. Hands have no way here.
  storage: { internal: true }

volumes:
  hand-1:
  hand-2:
  postgres:
  s3:
