# Any Debian 12 or later image with Node 24 or later in /usr/local, and a user with id 1000.
ARG BASE=node:26-bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --include=dev --ignore-scripts
COPY . .
RUN node scripts/build.ts && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
# bubblewrap confines workers. With perl and util-linux it also makes the jail for $.process.
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates perl-base tini util-linux \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o 1000 -g 1000 -m 700 /data /workspaces \
  && ln -s /opt/modhost/dist/cli.js /usr/local/bin/modhost
COPY --from=build /src/node_modules /opt/modhost/node_modules
COPY --from=build /src/dist /opt/modhost/dist
COPY package.json deploy/healthcheck.mjs /opt/modhost/

ENV NODE_ENV=production MODHOST_HOST=0.0.0.0 MODHOST_DATA=/data
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 7420
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["node", "/opt/modhost/healthcheck.mjs"]
ENTRYPOINT ["tini", "-s", "--", "modhost"]
CMD ["serve"]
