# From the repository's root: docker build --file deploy/Dockerfile --tag oncebook .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package oncebook-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/oncebook oncebook
COPY --from=build /source/target/release/oncebook /usr/local/bin/
USER oncebook
WORKDIR /var/lib/oncebook
EXPOSE 8080
ENTRYPOINT ["oncebook"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
