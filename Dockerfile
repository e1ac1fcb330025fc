# The server alone, as a user without privileges. docs/cluster.md shows how to run it.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package tidegate

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 7420 --no-create-home tidegate \
    && install -d -o tidegate -m 0700 /var/lib/tidegate
COPY --from=build /source/target/release/tidegate /usr/local/bin/tidegate
USER 7420
ENV TIDEGATE_DATA=/var/lib/tidegate
VOLUME /var/lib/tidegate
EXPOSE 7420
ENTRYPOINT ["tidegate"]
# Without TLS of its own, so publish the port only to a proxy or a private network.
CMD ["serve", "--listen", "0.0.0.0:7420", "--behind-proxy"]
