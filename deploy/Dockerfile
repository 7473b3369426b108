# One Towpath node. Build it from the top of the repository:
#
#   docker build --file deploy/Dockerfile --tag towpath .
#   docker run --publish 127.0.0.1:7400:7400 --volume towpath:/var/lib/towpath towpath \
#     serve --insecure --advertise 127.0.0.1:7400
#
# The node listens beyond loopback, so it needs --admin-password-file and --cluster-secret-file, or else --insecure.

FROM node:24-bookworm-slim AS build
WORKDIR /opt/towpath

# No dependency needs its install script, and our own would build before the source is here.
COPY .npmrc package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund

COPY tsconfig.json ./
COPY scripts/build.js scripts/
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-bookworm-slim
WORKDIR /opt/towpath

COPY --from=build /opt/towpath/package.json ./
COPY --from=build /opt/towpath/node_modules node_modules
COPY --from=build /opt/towpath/dist dist
COPY proto/towpath/v1 proto/towpath/v1

# A new volume takes its owner from this folder.
RUN ln -s /opt/towpath/dist/cli/bin.cjs /usr/local/bin/towpath \
  && install -d -o node -g node /var/lib/towpath

ENV NODE_ENV=production \
  TOWPATH_DATA_DIR=/var/lib/towpath \
  TOWPATH_LISTEN=0.0.0.0:7400

# The base image's `node` user, by number, so that an orchestrator can tell that it is not root.
USER 1000:1000
VOLUME /var/lib/towpath
EXPOSE 7400 7402

ENTRYPOINT ["towpath"]
CMD ["serve"]
