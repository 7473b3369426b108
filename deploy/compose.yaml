# Three Towpath nodes on one machine:
#
#   docker compose --file deploy/compose.yaml up --build --wait
#   towpath cluster health --server 127.0.0.1:7400,127.0.0.1:7410,127.0.0.1:7420
#
# Access control is off here: anyone who can connect may read, write and delete. So the nodes need
# TOWPATH_INSECURE (the same as --insecure), and their ports are published on loopback only. Any container
# on this project's network can still reach them.
#
# Containers use towpath-1:7400, towpath-2:7400 and towpath-3:7400, which the nodes advertise. The host cannot
# resolve those names, so give its clients all three published ports. Any node answers any call.

name: towpath

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  # Time to hand over leadership and flush.
  stop_grace_period: 30s
  # This asks about the whole cluster: while one node is down, all three show as unhealthy and two go on serving.
  healthcheck:
    test: [CMD, towpath, cluster, health, --timeout, 5s]
    interval: 10s
    timeout: 10s
    start_period: 30s

x-settings: &settings
  TOWPATH_CLUSTER: 1=towpath-1:7402,2=towpath-2:7402,3=towpath-3:7402
  TOWPATH_PEER_LISTEN: 0.0.0.0:7402
  TOWPATH_INSECURE: 'true'

services:
  towpath-1:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '1'
      TOWPATH_ADVERTISE: towpath-1:7400
    ports:
      - 127.0.0.1:7400:7400
    volumes:
      - data-1:/var/lib/towpath

  towpath-2:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '2'
      TOWPATH_ADVERTISE: towpath-2:7400
    ports:
      - 127.0.0.1:7410:7400
    volumes:
      - data-2:/var/lib/towpath

  towpath-3:
    <<: *node
    environment:
      <<: *settings
      TOWPATH_NODE_ID: '3'
      TOWPATH_ADVERTISE: towpath-3:7400
    ports:
      - 127.0.0.1:7420:7400
    volumes:
      - data-3:/var/lib/towpath

volumes:
  data-1:
  data-2:
  data-3:
