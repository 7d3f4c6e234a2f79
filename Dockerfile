# `make image` builds this. Debian, since the CEL library has no wheels for musl.
ARG BASE_IMAGE=docker.io/library/debian:trixie-slim

FROM ${BASE_IMAGE} AS system

# git and ssh fetch remote bases; tini reaps what they leave behind.
# In upstream's image the user's home is /, so that is where users mount .gitconfig and .ssh. ssh goes by /etc/passwd.
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      ca-certificates git openssh-client python3 tini >/dev/null \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* \
 && usermod --home / nobody

FROM system AS build

RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends python3-pip >/dev/null

# The extras to include: any of aws, azure, gcp and otel, with commas; all; or nothing.
ARG EXTRAS=all
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE /build/
COPY src /build/src
# Every dependency has a wheel, so there is no compiler. py-rattler only installs the demo's control plane.
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi \
 && /usr/bin/python3 -m venv --without-pip /opt/kustos \
 && pip --python /opt/kustos install --quiet --no-cache-dir --root-user-action ignore --only-binary :all: \
      --constraint /build/constraints.txt "/build${EXTRAS:+[$EXTRAS]}" \
 && pip --python /opt/kustos uninstall --quiet --yes --root-user-action ignore py-rattler

FROM system

COPY --from=build /opt/kustos /opt/kustos
# Upstream's paths, for a Deployment that sets its own command.
RUN ln -s /opt/kustos/bin/kustomize-controller /usr/local/bin/ && ln -s /usr/bin/tini /sbin/

ENV PATH=/opt/kustos/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/
USER 65534:65534
EXPOSE 8080 9440
ENTRYPOINT ["/sbin/tini", "--", "kustomize-controller"]
