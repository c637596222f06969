# The relay. See docs/install.md.

FROM --platform=$BUILDPLATFORM node:22-slim AS console
WORKDIR /src/relay/web/app
COPY relay/web/app/package.json relay/web/app/package-lock.json relay/web/app/.npmrc ./
RUN npm ci
COPY relay/web /src/relay/web
RUN node build.js

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
COPY --from=console /src/relay/web/dist relay/web/dist
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/ \
      -ldflags "-s -w -X github.com/farhand/farhand/protocol.version=$VERSION" ./cmd/farhand-relay \
    && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/farhand-relay /usr/local/bin/
COPY --from=build --chown=nonroot:nonroot /data /data
ENV FARHAND_HOME=/data FARHAND_RELAY_LISTEN=:7480 FARHAND_RELAY_ADMIN=admin
VOLUME /data
EXPOSE 7480
ENTRYPOINT ["farhand-relay"]
CMD ["serve"]
