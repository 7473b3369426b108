# One Towpath node. docs/deployment.md says how to run it. Build it from the top of the repository:
#
#   docker build --file deploy/Dockerfile --tag towpath .

FROM node:24-bookworm-slim AS build
WORKDIR /opt/towpath

# No dependency needs its install script, and our own would build before the source is here.
COPY .npmrc package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund

COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

# COPY keeps the modes of the checkout, which under a strict umask would shut out the user that the node runs as.
COPY LICENSE deploy/health-check.js ./
COPY deploy/cluster-check.js deploy/
COPY proto/towpath/v1 proto/towpath/v1
RUN chmod -R a+rX LICENSE package.json health-check.js deploy proto

FROM node:24-bookworm-slim
WORKDIR /opt/towpath

COPY --from=build /opt/towpath/node_modules node_modules
COPY --from=build /opt/towpath/LICENSE /opt/towpath/package.json /opt/towpath/health-check.js ./
COPY --from=build /opt/towpath/deploy deploy
COPY --from=build /opt/towpath/proto proto
COPY --from=build /opt/towpath/dist dist

# A new volume takes its owner from this folder.
RUN ln -s /opt/towpath/dist/cli/bin.cjs /usr/local/bin/towpath \
  && install -d -m 700 -o 1000 -g 1000 /var/lib/towpath

# The command sets this itself, but too late if NODE_OPTIONS loads a module first.
ENV UV_THREADPOOL_SIZE=16

# These are beyond loopback, so a node starts only with access control and a cluster secret, or with --insecure.
ENV NODE_ENV=production \
  TOWPATH_DATA_DIR=/var/lib/towpath \
  TOWPATH_LISTEN=0.0.0.0:7400 \
  TOWPATH_HTTP_LISTEN=0.0.0.0:7401 \
  TOWPATH_PEER_LISTEN=0.0.0.0:7402

# The base image's `node` user, by number, so that an orchestrator can tell that it is not root.
USER 1000:1000
VOLUME /var/lib/towpath
EXPOSE 7400 7401 7402

# Not /readyz: some orchestrators replace an unhealthy container, which would not help a node that waits for a quorum.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["node", "/opt/towpath/health-check.js", "/healthz"]

ENTRYPOINT ["towpath"]
CMD ["serve"]
