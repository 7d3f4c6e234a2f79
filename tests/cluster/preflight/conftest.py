"""The controller in charge is upstream's binary where KUSTOS_TEST_PEER_CONTROLLER names it, and else kustos."""

import pytest

from tests.cluster.cli.conftest import _logging_as_it_was, kustos, kustos_as  # noqa: F401
from tests.cluster.preflight.helpers import DEPLOYMENT, PEER
from tests.support.controller import DEFAULT_ENV, RUNTIME_NAMESPACE
from tests.support.manifests import deployment


@pytest.fixture
def in_charge(flux):
    return flux.start_controller(program=PEER) if PEER else flux.controller


@pytest.fixture(autouse=True)
def _no_ambient_identity(monkeypatch, tmp_path, plane):
    for name, value in {**DEFAULT_ENV, "HOME": tmp_path, "XDG_CONFIG_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("VAULT_TOKEN", "VAULT_ADDR", "SOPS_AGE_KEY", "SOPS_AGE_KEY_FILE", "SOURCE_CONTROLLER_LOCALHOST"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def deployed(api):
    """Creates the Deployment of kustomize-controller. No Pod comes of it."""

    def create(*arguments, version="v1.9.4", **container):
        obj = deployment(DEPLOYMENT, f"ghcr.io/fluxcd/kustomize-controller:{version}", namespace=RUNTIME_NAMESPACE)
        obj["spec"]["template"]["spec"]["containers"][0] |= {"args": list(arguments), **container}
        api.apply(obj)

    yield create
    api.force_delete("Deployment", DEPLOYMENT, RUNTIME_NAMESPACE)
