"""A controller may be killed at any moment."""

from collections import defaultdict

from tests.cluster.guarantees.helpers import OWNER, config_maps, flags
from tests.support.fault_proxy import FaultProxy
from tests.support.kustomization import KIND, Kustomization, condition_of
from tests.support.manifests import config_map
from tests.support.waiting import eventually

# A request that the proxy holds back keeps a worker.
FLAGS = ["--concurrent=100"]


def frozen(value):
    return {"giver/frozen.yaml": config_map("frozen", {"key": value}) | {"immutable": True}}


class Scenario:
    """In a namespace of its own: a first apply; a commit that edits, adds, moves, recreates and prunes; deletion."""

    STEPS = ("create", "change", "delete")

    def __init__(self, flux, name):
        self.flux, self.api, self.namespace = flux, flux.api, flux.new_namespace(name)
        self.source = flux.source(namespace=self.namespace)
        self.wanted = {}

    def create(self):
        files = config_maps("edited", "moved", "pruned", folder="giver") | config_maps("other", folder="taker")
        self.source.commit(files | frozen("old"))
        for name, spec in (("giver", {"force": True}), ("taker", {"dependsOn": [{"name": "giver"}]})):
            self.flux.kustomization(self.source, name=name, namespace=self.namespace, path=name, **spec)
        self.wanted = {"giver": 4, "taker": 1}

    def change(self):
        files = config_maps("edited", "added", folder="giver", value="new") | frozen("new")
        self.source.commit(files | config_maps("other", "moved", folder="taker"))
        self.wanted = {"giver": 3, "taker": 2}

    def delete(self):
        for name in ("taker", "giver"):
            self.api.delete(KIND, name, self.namespace)
        self.wanted = {}

    def settled(self):
        return self.wanted == {
            each["metadata"]["name"]: condition_of(each).get("status") == "True"
            and each["status"]["lastAppliedRevision"] == self.source.revision
            and len(each["status"]["inventory"]["entries"])
            for each in self.api.list(KIND, self.namespace)
        }

    def untracked(self):
        tracked = {name for each in self.wanted or self.api.names(KIND, self.namespace) for name in self._names(each)}
        return {f"ConfigMap/{name}" for name in self.api.names("ConfigMap", self.namespace)} - tracked

    def outcome(self, proxy):
        """The state, and all that has happened to each object."""
        history = defaultdict(list)
        for each in proxy.seen(
            namespace=self.namespace, plural="configmaps", mutates=True, status=lambda s: 0 < s < 300
        ):
            history[each.name].append("create" if each.status == 201 else each.verb)
        objects = {
            each["metadata"]["name"]: (each["data"], each["metadata"]["labels"][OWNER])
            for each in self.api.list("ConfigMap", self.namespace)
        }
        statuses = {
            each["metadata"]["name"]: (
                self._names(each["metadata"]["name"]),
                [(condition["type"], condition["reason"]) for condition in each["status"]["conditions"]],
                [snapshot["lastReconciledStatus"] for snapshot in each["status"]["history"]],
                each["metadata"]["finalizers"],
            )
            for each in self.api.list(KIND, self.namespace)
        }
        return objects, statuses, dict(history)

    def _names(self, name):
        return Kustomization(self.api, name, self.namespace).inventory_names


def test_a_kill_after_each_mutating_request_ends_as_a_clean_run_does(flux, proxy):
    """Copy N of the scenario is cut off after the Nth mutating request of each step. One kill then serves them all."""
    controller, clean, expected, counts = flux.controller, Scenario(flux, "clean"), {}, []
    for step in Scenario.STEPS:
        before = len(proxy.seen(namespace=clean.namespace, mutates=True))
        getattr(clean, step)()
        eventually(clean.settled, what=f"the clean {step}")
        expected[step] = clean.outcome(proxy)
        counts.append(len(proxy.seen(namespace=clean.namespace, mutates=True)) - before)
    print(f"mutating requests in each step: {counts}")

    copies = [Scenario(flux, str(number)) for number in range(1, max(counts) + 1)]
    for step in Scenario.STEPS:
        cuts = [proxy.cut_after(number, namespace=copy.namespace) for number, copy in enumerate(copies, 1)]
        for copy in copies:
            getattr(copy, step)()
        for cut, copy in zip(cuts, copies, strict=True):
            eventually(lambda cut=cut, copy=copy: cut.done or copy.settled(), what=f"{step} in {copy.namespace}")
        controller.kill()
        assert cuts[0].done
        for cut in cuts:
            cut.lift()
        assert {copy.namespace: untracked for copy in copies if (untracked := copy.untracked())} == {}, step
        controller.start()
        for copy in copies:
            eventually(copy.settled, what=f"{step} in {copy.namespace}, after the kill")
            assert copy.outcome(proxy) == expected[step], f"{step} in {copy.namespace}"


def test_a_standby_finishes_for_a_leader_killed_in_mid_apply(flux, api, proxy, tmp_path):
    options = flags(
        "--enable-leader-election",
        "--leader-election-lease-duration=8s",
        "--leader-election-renew-deadline=7s",
        "--leader-election-retry-period=500ms",
    )
    env = {"RUNTIME_NAMESPACE": flux.namespace}
    leader = flux.start_controller(*options, env=env, kubeconfig=proxy.kubeconfig)
    app = flux.deploy(config_maps("kept", "pruned"))
    kept = api.get("ConfigMap", "kept")
    with FaultProxy(flux.plane, tmp_path) as second:
        flux.start_controller(*options, env=env, kubeconfig=second.kubeconfig)
        proxy.kill_after(2, leader, plural="configmaps")
        app.source.commit(config_maps("kept", *"abcd"))
        leader.wait_exit()
        assert second.seen(mutates=True) == []
        # What the leader had applied is no longer wanted by the time that the standby runs.
        app.source.commit(config_maps("kept", "last"))
        app.wait_ready()
    assert api.names("ConfigMap") == {"kept", "last"}
    assert app.inventory_names == {"ConfigMap/kept", "ConfigMap/last"}
    assert api.get("ConfigMap", "kept") == kept
