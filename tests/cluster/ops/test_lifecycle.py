"""Leader election and shutdown."""

import hashlib
import os
import signal
import socket

import pytest

from tests.support.fault_proxy import FaultProxy
from tests.support.manifests import config_map, deployment, manifest
from tests.support.waiting import eventually

LEASE = "kustomize-controller-leader-election"
FILES = {"a.yaml": config_map("a")}


def replica(flux, *flags, duration="10m", deadline="9m", **options):
    """By default the lease outlasts the test, so that only a release can hand it over."""
    return flux.start_controller(
        "--enable-leader-election",
        f"--leader-election-lease-duration={duration}",
        f"--leader-election-renew-deadline={deadline}",
        "--leader-election-retry-period=200ms",
        *flags,
        env={"RUNTIME_NAMESPACE": flux.namespace},
        **options,
    )


def holder(api, name=LEASE):
    return api.get("Lease", name)["spec"].get("holderIdentity")


def leads(controller, name=LEASE):
    return f'leader_election_master_status{{name="{name}"}} 1' in controller.metrics()


def test_a_standby_is_ready_and_idle_and_takes_over_at_once_on_a_clean_exit(flux, api):
    leader = replica(flux)
    app = flux.deploy(FILES)
    first = holder(api)
    standby = replica(flux)
    app.reconcile()
    assert first.startswith(f"{socket.gethostname()}_")
    assert (leads(leader), leads(standby), standby.logs(name="app")) == (True, False, [])

    assert leader.stop() == 0
    app.source.commit({"b.yaml": config_map("b")})
    app.wait_ready()
    assert holder(api) not in (first, "")
    assert api.get("Lease", LEASE)["spec"]["leaseTransitions"] == 1
    assert leader.logs(level="error") == standby.logs(level="error") == []


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_silent_leader_is_replaced_and_writes_no_more(flux, api, fate):
    leader = replica(flux, duration="6s", deadline="5s")
    app = flux.deploy(FILES)
    standby = replica(flux)
    os.kill(leader.pid, fate)
    app.source.commit({"b.yaml": config_map("b")})
    app.wait_ready()
    assert leads(standby)
    if fate == signal.SIGKILL:
        leader.wait_exit()
        return

    # With nobody else at work, any write from here on would be the old leader's, whose watches have news for it.
    standby.kill()
    app.source.commit({"c.yaml": config_map("c")})
    version, successor = app.get()["metadata"]["resourceVersion"], holder(api)
    os.kill(leader.pid, signal.SIGCONT)
    assert leader.wait_exit() == 1
    assert leader.logs(msg="leader election lost")
    assert (app.get()["metadata"]["resourceVersion"], holder(api)) == (version, successor)
    assert api.names("ConfigMap") == {"b"}


def test_a_shard_waits_for_its_own_lease_and_leaves_when_it_is_taken(flux, api, tmp_path):
    name = f"{LEASE}-{hashlib.sha256(b'!shard').hexdigest()[:8]}"
    # The holder's clock is years behind, which must not make its lease look expired.
    held = {"holderIdentity": "other", "leaseDurationSeconds": 600, "renewTime": "2001-01-01T00:00:00.000000Z"}
    api.create(manifest("coordination.k8s.io/v1", "Lease", name, {"spec": held}))
    with FaultProxy(flux.plane, tmp_path) as proxy:
        controller = replica(flux, "--watch-label-selector=!shard", kubeconfig=proxy.kubeconfig)
        eventually(lambda: len(proxy.seen(name=name)) >= 3, what="three looks at the lease")
        assert holder(api, name) == "other"
        api.patch("Lease", name, {"spec": {"holderIdentity": ""}})
        eventually(lambda: leads(controller, name))
        api.patch("Lease", name, {"spec": held})
        assert controller.wait_exit() == 1
    assert holder(api, name) == "other"


def test_the_lease_is_kept_on_exit_if_asked(flux, api):
    controller = replica(flux, "--leader-election-release-on-cancel=false")
    identity = eventually(lambda: holder(api))
    assert controller.stop() == 0
    assert holder(api) == identity


def test_shutdown_ends_waits_sends_what_is_queued_and_loses_nothing(flux, api, receiver):
    controller = flux.start_controller(f"--events-addr={receiver.url}")
    receiver.open.clear()
    waiting = flux.kustomization(flux.source({"d.yaml": deployment("d")}), name="waiting", wait=True)
    api.wait_for("Deployment", "d")
    flux.deploy(FILES)

    os.kill(controller.pid, signal.SIGTERM)
    eventually(lambda: controller.probe("/readyz") != 200)
    receiver.open.set()
    assert controller.wait_exit(timeout=25) == 0
    assert receiver.matching("Reconciliation finished")
    assert controller.logs(level="error") == receiver.matching(severity="error") == []
    assert waiting.inventory_names == {"Deployment/d"}
    assert list(controller.temp_folder.iterdir()) == []

    controller.start()
    api.roll_out("d")
    waiting.wait_ready()


def test_without_an_api_server_it_is_alive_but_not_ready(flux, tmp_path):
    (tmp_path / "kubeconfig").write_text(flux.plane.kubeconfig_text(server="https://127.0.0.1:1"))
    controller = flux.start_controller(kubeconfig=tmp_path / "kubeconfig", wait=False)
    eventually(lambda: controller.probe("/healthz") == 200)
    eventually(lambda: "127.0.0.1:1" in controller.log_text)
    assert controller.probe("/readyz") == 500
    assert controller.stop() == 0


def test_a_port_in_use_is_one_clear_line(flux):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        controller = flux.start_controller(f"--health-addr={address}", wait=False)
        assert controller.wait_exit() == 1
    (line,) = controller.logs(level="error")
    assert f"cannot serve health probes on {address}: Address already in use" in line["error"]
