# One image for servers and hands. docs/deploying.md says how to run each.
FROM node:24-trixie-slim AS build
WORKDIR /opt/drover
COPY . .
RUN node scripts/run.js true && npm prune --omit=dev --ignore-scripts

FROM node:24-trixie-slim
# Sandboxes see this image's /usr, so what is installed here is also what agents have by default.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap ca-certificates curl e2fsprogs fuse3 git procps python3 socat tini \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o node -g node -m 0700 /var/lib/drover \
    && ln -s /opt/drover/bin/drover.js /usr/local/bin/drover
# Debian's rclone is too old to mount volumes.
COPY --from=rclone/rclone:1.73 /usr/local/bin/rclone /usr/local/bin/
WORKDIR /opt/drover
COPY --from=build /opt/drover/package.json ./
COPY --from=build /opt/drover/bin bin
COPY --from=build /opt/drover/dist dist
COPY --from=build /opt/drover/console/dist console/dist
COPY --from=build /opt/drover/node_modules node_modules

USER node
WORKDIR /var/lib/drover
ENV XDG_DATA_HOME=/var/lib XDG_CACHE_HOME=/var/lib/drover/cache
EXPOSE 7474 7475
ENTRYPOINT ["tini", "--", "drover"]
CMD ["serve", "--host", "0.0.0.0"]
