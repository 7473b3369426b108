# Three Towpath nodes on one machine, with access control. `deploy/up.sh` makes the secrets and starts them.
# docs/deployment.md has the addresses and the profiles.
#
# TLS is off, so every port is published on loopback only.
#
# A client is told each node's address, and the host cannot reach the containers' names. So a node has two ports for
# clients: on 7400, containers are told those names, and on 7403, the host is told the published ports.

name: towpath

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  logging:
    driver: local

x-image: &image
  build:
    context: ..
    dockerfile: deploy/Dockerfile

x-node: &node
  <<: [*confined, *image]
  restart: unless-stopped
  # Time to hand over leadership and flush.
  stop_grace_period: 30s
  secrets: [admin-password, cluster-secret, metrics-token]
  # Healthy means part of a quorum, so that `up --wait` returns when the cluster can be used.
  healthcheck:
    test: [CMD, node, /opt/towpath/health-check.js, /readyz]
    interval: 5s
    timeout: 5s
    start_period: 60s

x-settings: &settings
  TOWPATH_CLUSTER: 1=towpath-1:7402,2=towpath-2:7402,3=towpath-3:7402
  TOWPATH_PUBLIC_LISTEN: 0.0.0.0:7403
  TOWPATH_ADMIN_PASSWORD_FILE: /run/secrets/admin-password
  TOWPATH_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
  TOWPATH_METRICS_TOKEN_FILE: /run/secrets/metrics-token

services:
  towpath-1:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '1'
      TOWPATH_ADVERTISE: towpath-1:7400
      TOWPATH_ADVERTISE_HTTP: towpath-1:7401
      TOWPATH_ADVERTISE_PUBLIC: 127.0.0.1:7400
      TOWPATH_ADVERTISE_PUBLIC_HTTP: 127.0.0.1:7401
    ports:
      - 127.0.0.1:7400:7403
      - 127.0.0.1:7401:7401
    volumes:
      - data-1:/var/lib/towpath

  towpath-2:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '2'
      TOWPATH_ADVERTISE: towpath-2:7400
      TOWPATH_ADVERTISE_HTTP: towpath-2:7401
      TOWPATH_ADVERTISE_PUBLIC: 127.0.0.1:7410
      TOWPATH_ADVERTISE_PUBLIC_HTTP: 127.0.0.1:7411
    ports:
      - 127.0.0.1:7410:7403
      - 127.0.0.1:7411:7401
    volumes:
      - data-2:/var/lib/towpath

  towpath-3:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '3'
      TOWPATH_ADVERTISE: towpath-3:7400
      TOWPATH_ADVERTISE_HTTP: towpath-3:7401
      TOWPATH_ADVERTISE_PUBLIC: 127.0.0.1:7420
      TOWPATH_ADVERTISE_PUBLIC_HTTP: 127.0.0.1:7421
    ports:
      - 127.0.0.1:7420:7403
      - 127.0.0.1:7421:7401
    volumes:
      - data-3:/var/lib/towpath

  prometheus:
    <<: *confined
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    secrets: [metrics-token]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  # `docker compose run --rm bench`, with any arguments of `towpath bench` after it.
  bench:
    <<: [*confined, *image]
    profiles: [bench]
    # The shell keeps the password out of this file and out of `docker inspect`.
    entrypoint:
      - sh
      - -c
      - TOWPATH_TOKEN="admin:$$(cat /run/secrets/admin-password)" exec towpath bench "$$@"
      - bench
    command: [--partitions, '3']
    environment:
      TOWPATH_SERVER: towpath-1:7400,towpath-2:7400,towpath-3:7400
    secrets: [admin-password]
    healthcheck:
      disable: true
    depends_on:
      towpath-1: { condition: service_healthy }
      towpath-2: { condition: service_healthy }
      towpath-3: { condition: service_healthy }

secrets:
  admin-password:
    file: secrets/admin-password
  cluster-secret:
    file: secrets/cluster-secret
  metrics-token:
    file: secrets/metrics-token

volumes:
  data-1:
  data-2:
  data-3:
  prometheus:
