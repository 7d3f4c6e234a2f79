"""Fixtures for tests on a real API server. Each pytest-xdist worker has a control plane and a controller of its own."""

import pytest

from kustos.localcluster.plane import ControlPlane
from tests.support import manifests
from tests.support.api import Api
from tests.support.controller import Controller
from tests.support.flux import Flux, install_flux
from tests.support.source import FaultyServer


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        install_flux(plane)
        yield plane


@pytest.fixture(scope="session")
def remote_plane(tmp_path_factory):
    """A second cluster, with nothing of Flux in it."""
    with ControlPlane(tmp_path_factory.mktemp("remote"), controller_manager=False) as plane:
        yield plane


@pytest.fixture(scope="session")
def artifact_server():
    with FaultyServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_controller(plane, tmp_path_factory):
    controller = Controller(tmp_path_factory.mktemp("shared-controller"), plane.controller_kubeconfig)
    yield controller
    controller.kill()


@pytest.fixture
def flux(plane, artifact_server, shared_controller, tmp_path, request):
    flux = Flux(plane, artifact_server, shared_controller, tmp_path, request.node.name)
    yield flux
    flux.close()


@pytest.fixture
def api(flux):
    """The cluster, with the test's namespace as the default."""
    return flux.api


@pytest.fixture
def remote_api(flux, remote_plane):
    """The second cluster, where a namespace of the same name is the default."""
    with Api(remote_plane, flux.namespace) as api:
        api.create(manifests.namespace(flux.namespace))
        yield api


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (flux := (item.funcargs or {}).get("flux")):
        report.sections.extend(flux.report())
    return report
