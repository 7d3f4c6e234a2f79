"""The deletion rules hold between Kustomizations that reach one cluster through different kubeconfigs."""

import pytest

from tests.cluster.deletion.helpers import CLOSED_WINDOW, account, is_alive, wait_deferred, wait_nothing_deferred
from tests.cluster.guarantees.helpers import config_maps, owner, uid
from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import config_map, namespace, secret

STAYING = config_maps("a", folder="giver") | config_maps("b", folder="taker")
MOVED = config_maps("moved", folder="giver")
MOVE = {"giver/moved.yaml": None} | config_maps("moved", folder="taker")


def reference(api, name, plane, *, host="127.0.0.1", token=None):
    kubeconfig = plane.kubeconfig_text(token=token, server=plane.server.replace("127.0.0.1", host))
    api.create(secret(name, {"value": kubeconfig}))
    return {"secretRef": {"name": name}}


def giver_and_taker(flux, files, first, second):
    """The taker's window is then shut, so that the giver is sure to see the next commit first."""
    source = flux.source(files)
    giver = flux.kustomization(source, name="giver", path="giver", kubeConfig=first)
    taker = flux.kustomization(source, name="taker", path="taker", kubeConfig=second)
    giver.wait_ready()
    taker.wait_ready()
    taker.annotate(CLOSED_WINDOW)
    return giver, taker


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_moved_object_is_not_deleted(flux, api, remote_api, host):
    first, second = reference(api, "one", remote_api.plane), reference(api, "two", remote_api.plane, host=host)
    giver, taker = giver_and_taker(flux, STAYING | MOVED, first, second)
    before = uid(remote_api, "moved")
    giver.source.update(MOVE)
    wait_deferred(giver, "Transferring", "taker")
    taker.annotate(dict.fromkeys(CLOSED_WINDOW))
    wait_nothing_deferred(giver)
    assert (uid(remote_api, "moved"), owner(remote_api, "moved")) == (before, "taker")


def test_two_clusters_behind_one_gateway_are_told_apart(flux, api, remote_api, tmp_path):
    with FaultProxy(flux.plane, tmp_path) as gateway:
        gateway.route(remote_api.plane)
        apps = []
        for name, plane in (("one", flux.plane), ("two", remote_api.plane)):
            api.create(secret(name, {"value": flux.plane.kubeconfig_text(token=plane.token, server=gateway.server)}))
            apps.append(flux.deploy(config_maps("a", "b"), name=name, kubeConfig={"secretRef": {"name": name}}))
        apps[0].source.update({"b.yaml": None})
        apps[0].wait_ready()
        assert (api.names("ConfigMap"), remote_api.names("ConfigMap")) == ({"a"}, {"a", "b"})


def test_a_cluster_that_does_not_answer_is_not_asked_for_the_prune_of_another(flux, api, remote_api, tmp_path):
    with FaultProxy(remote_api.plane, tmp_path) as far:
        far.hang()
        source = flux.source(config_maps("far"), name="far")
        for host in ("127.0.0.1", "localhost"):
            api.create(secret(host, {"value": far.kubeconfig.read_text().replace("127.0.0.1", host)}))
            flux.kustomization(source, name=host, kubeConfig={"secretRef": {"name": host}}, suspend=True)
        app = flux.deploy(config_maps("a", "b"))
        app.source.update({"b.yaml": None})
        app.wait_ready()
        assert (api.names("ConfigMap"), far.seen()) == ({"a"}, [])


def test_a_kubeconfig_may_lead_back_to_the_controllers_own_cluster_and_a_restart_changes_nothing(flux, api):
    controller = flux.start_controller()
    giver, _ = giver_and_taker(flux, STAYING | MOVED, None, reference(api, "back", flux.plane))
    controller.kill()
    giver.source.update(MOVE)
    controller.restart()
    wait_deferred(giver, "Transferring", "taker")
    assert is_alive(api, "ConfigMap", "moved")


def test_a_namespace_stays_for_the_objects_of_the_other(flux, api, remote_api):
    shared = flux.unique("shared")
    source = flux.source(
        {"giver/a.yaml": config_map("a", namespace=flux.namespace), "giver/ns.yaml": namespace(shared)}
    )
    first, second = (reference(api, name, remote_api.plane) for name in ("one", "two"))
    giver = flux.kustomization(source, name="giver", path="giver", kubeConfig=first, targetNamespace=None)
    giver.wait_ready()
    flux.deploy(config_maps("inside"), name="taker", kubeConfig=second, targetNamespace=shared)
    giver.source.update({"giver/ns.yaml": None})
    wait_deferred(giver, "HasContents", "taker")
    assert is_alive(remote_api, "Namespace", shared)


@pytest.mark.parametrize("taker_has", ["no rights", "a bad token", "another cluster"])
def test_one_that_could_not_apply_the_object_there_holds_nothing_back(flux, api, remote_api, taker_has):
    for obj in account(flux.namespace, "secrets"):
        remote_api.create(obj)
    token = {"no rights": remote_api.service_account_token("tenant"), "a bad token": "expired"}.get(taker_has)
    second = reference(api, "two", remote_api.plane if token else flux.plane, token=token)
    source = flux.source(STAYING | MOVED)
    flux.kustomization(source, name="taker", path="taker", kubeConfig=second, annotations=CLOSED_WINDOW)
    giver = flux.kustomization(source, name="giver", path="giver", kubeConfig=reference(api, "one", remote_api.plane))
    giver.wait_ready()
    source.update(MOVE)
    wait_nothing_deferred(giver)
    assert not is_alive(remote_api, "ConfigMap", "moved")
