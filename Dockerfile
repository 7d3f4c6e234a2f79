# For amd64 and arm64:  docker buildx build --platform linux/amd64,linux/arm64 -t REGISTRY/kustos:TAG .
# Debian, since the CEL library has no wheels for musl. Every dependency has a wheel, so there is no compiler.
FROM python:3.13-slim-trixie AS build

# The key services and cloud identities to include: any of aws, azure and gcp, with commas; all; or nothing.
ARG EXTRAS=all
COPY pyproject.toml README.md LICENSE /build/
COPY src /build/src
RUN python3 -m venv /opt/kustos
RUN /opt/kustos/bin/pip install --no-cache-dir --only-binary :all: "/build${EXTRAS:+[$EXTRAS]}"

FROM python:3.13-slim-trixie

# git and ssh fetch remote bases; tini reaps what they leave behind.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/kustos /opt/kustos

# The root file system is read-only in Flux's Deployment, and /tmp is not.
ENV PATH=/opt/kustos/bin:$PATH HOME=/tmp
USER 65534:65534
EXPOSE 8080 9440
ENTRYPOINT ["tini", "--", "kustomize-controller"]
