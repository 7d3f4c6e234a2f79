"""Here the shared controller runs behind the fault proxy, with the `FLAGS` of the test's module."""

import pytest

from tests.cluster.guarantees.helpers import flags
from tests.support.controller import OTHER_PROGRAM, Controller
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import secret
from tests.support.receiver import Receiver


@pytest.fixture(scope="module")
def module_proxy(plane, tmp_path_factory):
    with FaultProxy(plane, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def receiver():
    """Gets every event, where Kubernetes Events are merged and rate-limited."""
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def shared_controller(shared_controller, module_proxy, receiver, tmp_path_factory, request):
    shared_controller.kill()
    options = flags(f"--events-addr={receiver.url}", *getattr(request.module, "FLAGS", ()))
    controller = Controller(tmp_path_factory.mktemp("proxied"), module_proxy.kubeconfig, options)
    yield controller
    controller.kill()


@pytest.fixture(autouse=True)
def proxy(flux, module_proxy, shared_controller):
    module_proxy.reset()
    yield module_proxy
    if OTHER_PROGRAM:
        shared_controller.kill()  # A wedge must not fail the next test too.
    module_proxy.reset()


@pytest.fixture
def alerts(flux, receiver):
    """The error events so far, of the test's namespace."""

    def alerts(name=None):
        posts = [each for each in receiver.matching(severity="error") if each["involvedObject"]["namespace"] == here]
        return [each for each in posts if name in (None, each["involvedObject"]["name"])]

    here = flux.namespace
    return alerts


@pytest.fixture
def remote(flux, api, tmp_path):
    """A second way into the same API server stands for a remote cluster."""
    with FaultProxy(flux.plane, tmp_path) as remote:
        api.create(secret("remote", {"value": remote.kubeconfig.read_text()}))
        yield remote
