# From the repository's root:
#   docker build -f deploy/Dockerfile -t seawall:0.1.0 .
# For a relay that speaks Kafka, add --build-arg FEATURES=kafka.

FROM rust:1.95-slim-bookworm AS build
# All but the first are for librdkafka.
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential pkg-config libssl-dev zlib1g-dev libcurl4-openssl-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
ARG FEATURES=""
RUN cargo build --release --locked -p seawall-cli --features "$FEATURES"

# The same Debian release as above, since the binary links to its libraries.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 seawall \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/seawall --shell /usr/sbin/nologin seawall \
    && install -d -o seawall -g seawall -m 0700 /var/lib/seawall
COPY --from=build /src/target/release/seawall /usr/local/bin/seawall
# Kubernetes can verify `runAsNonRoot` only for a number.
USER 10001:10001
WORKDIR /var/lib/seawall
# No store is named, so that a ledger cannot be left to die with its container by default.
ENV SEAWALL_CONFIG=/etc/seawall/seawall.yaml
ENTRYPOINT ["seawall"]
CMD ["serve"]
