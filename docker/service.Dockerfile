# The coordinator, the worker and the CLI. Build it from the repository's root.
ARG NODE_IMAGE=node:22-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /source
COPY . .
# The bundle holds every library but libsql, which has a native addon.
# With --workspaces, npm leaves out the root's tools for testing and linting.
RUN npm ci --workspaces --include=dev --ignore-scripts --no-audit --no-fund \
  && npm run build \
  && mkdir -p /opt/evalfarm \
  && cp -r --parents LICENSE package.json apps/cli/bin dist templates \
    node_modules/libsql node_modules/@libsql node_modules/@neon-rs node_modules/detect-libc /opt/evalfarm \
  && chmod -R a+rX /opt/evalfarm \
  && rm -r node_modules

FROM ${NODE_IMAGE}
COPY --from=build /opt/evalfarm /opt/evalfarm
RUN ln -s /opt/evalfarm/apps/cli/bin/evalfarm.js /usr/local/bin/evalfarm \
  && install -d -o 1000 -g 1000 -m 700 /data
USER 1000:1000
ENTRYPOINT ["evalfarm"]
