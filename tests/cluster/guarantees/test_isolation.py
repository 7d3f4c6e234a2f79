"""Whatever is slow delays only its own Kustomization. Each test blocks more runs than there are workers."""

import contextlib

from tests.cluster.guarantees.helpers import config_maps
from tests.support.controller import with_constants
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, secret
from tests.support.remotes import http_server
from tests.support.waiting import eventually

FLAGS = ["--concurrent=2"]
SLOW = ("slow-0", "slow-1", "slow-2")
REMOTE = {"secretRef": {"name": "remote"}}


def start_slow(flux, files_for, **spec):
    return [flux.kustomization(flux.source(files_for(name), name=name), name=name, **spec) for name in SLOW]


def assert_others_go_on(flux):
    app = flux.deploy(config_maps("quick"))
    app.source.commit(config_maps("quicker"))
    app.wait_ready()
    assert flux.controller.probe("/healthz") == 200


def test_a_stalled_artifact_server(flux):
    sources = [flux.source(config_maps(name), name=name) for name in SLOW]
    with contextlib.ExitStack() as stack:
        for source in sources:
            stack.enter_context(source.stalled_downloads())
        slow = [flux.kustomization(source, name=source.name) for source in sources]
        eventually(lambda: sum(source.downloads for source in sources) >= 2)
        assert_others_go_on(flux)
    for each in slow:
        each.wait_ready()


def test_a_stalled_remote_base(flux, tmp_path):
    with http_server(tmp_path) as server:
        start_slow(flux, lambda name: {"kustomization.yaml": {"resources": [f"{server.url}/slow/{name}.yaml"]}})
        eventually(lambda: server.requests)
        assert_others_go_on(flux)


def test_a_silent_remote_cluster(flux, remote):
    with remote.delay() as fault:
        slow = start_slow(flux, config_maps, kubeConfig=REMOTE)
        fault.wait_hit()
        assert_others_go_on(flux)
    for each in slow:
        each.wait_ready()


def test_an_unreachable_remote_cluster_is_given_up_on_once_not_for_each_object(flux, remote):
    remote.lose_reply()
    app = flux.kustomization(flux.source(config_maps(*(f"c{n}" for n in range(40)))), kubeConfig=REMOTE)
    assert "127.0.0.1" in app.wait_reason("ReconciliationFailed")["message"]
    assert len(remote.requests) <= 30


def test_objects_stuck_on_finalizers(flux, api):
    slow = start_slow(
        flux,
        lambda name: {"a.yaml": config_map(name, finalizers=["example.com/stuck"])},
        deletionPolicy="WaitForTermination",
    )
    for each in slow:
        each.wait_ready()
    for each in slow:
        each.delete(wait=False)
    eventually(lambda: sum("deletionTimestamp" in each["metadata"] for each in api.list("ConfigMap")) >= 2)
    assert_others_go_on(flux)
    for name in SLOW:
        api.force_delete("ConfigMap", name)
        api.wait_gone(KIND, name)


def test_workloads_that_never_become_healthy(flux, api):
    start_slow(flux, lambda name: {"a.yaml": deployment(name)}, wait=True)
    eventually(lambda: len(api.names("Deployment")) >= 2)
    assert_others_go_on(flux)


def test_every_wait_ends_by_its_deadline(flux, api, proxy, remote, tmp_path):
    """All at once, since no timeout is shorter than 30 s."""
    spec = {"timeout": "30s"}
    stuck = {"a.yaml": config_map("stuck", finalizers=["example.com/stuck"])}
    terminating = flux.deploy(stuck, name="terminating", deletionPolicy="WaitForTermination", **spec)
    first = flux.deploy(config_maps("first"), name="first", **spec)
    last = flux.deploy(config_maps("last"), name="last", dependsOn=[{"name": "first"}])
    pruning = flux.deploy(config_maps("kept", "silent") | {"s.yaml": secret("s", {"a": "b"})}, name="pruning", **spec)
    proxy.refuse(403, verb="delete", name="last")
    proxy.hang(verb="delete", plural="secrets")
    remote.hang()
    source = flux.source(config_maps("a"), name="download")
    with source.stalled_downloads(), http_server(tmp_path) as server:
        based = {"kustomization.yaml": {"resources": [f"{server.url}/slow/a.yaml"]}}
        failing = {
            "ArtifactFailed": flux.kustomization(source, name="download", **spec),
            "BuildFailed": flux.kustomization(flux.source(based, name="base"), name="base", **spec),
            "ReconciliationFailed": flux.kustomization(flux.source(config_maps("b")), kubeConfig=REMOTE, **spec),
            "HealthCheckFailed": flux.kustomization(
                flux.source({"a.yaml": deployment("web")}, name="health"), name="health", wait=True, **spec
            ),
            "PruneFailed": pruning,
        }
        pruning.source.commit(config_maps("kept"))
        for each in (last, first, terminating):
            each.delete(wait=False)
        for reason, each in failing.items():
            assert each.wait_reason(reason, timeout=90)["message"].strip()
    api.wait_gone(KIND, "terminating")
    # A dependant that cannot be finalized is waited for no longer than the timeout.
    api.wait_gone(KIND, "first")
    # The Secret's turn came first, and its delete timed out.
    assert (api.find("ConfigMap", "silent"), pruning.inventory_names) == (None, {"ConfigMap/kept", "Secret/s"})
    api.force_delete("ConfigMap", "stuck")


def test_healthz_fails_while_the_scheduler_makes_no_progress(flux, proxy):
    """The controller's patience of ten minutes is shortened to a second."""
    impatient = with_constants({"kustos.scheduler.runner.STUCK_AFTER": 1, "kustos.scheduler.runner.TICK": 0.1})
    program = None if flux.is_upstream else impatient
    controller = flux.start_controller("--concurrent=1", kubeconfig=proxy.kubeconfig, program=program)
    with proxy.delay(plural="configmaps", dry_run=True) as fault:
        slow = start_slow(flux, config_maps)
        fault.wait_hit()
        eventually(lambda: controller.probe("/healthz") == 500, what="/healthz to fail")
    for each in slow:
        each.wait_ready()
    eventually(lambda: controller.probe("/healthz") == 200)
