"""Force, ignore rules, the opt-outs, deletion policies and the timeout."""

import pytest

from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity
GROUP = "kustomize.toolkit.fluxcd.io"
HOLD = ["example.com/hold"]


def frozen(name, value, **metadata):
    return config_map(name, {"key": value}, **metadata) | {"immutable": True}


def uid(api, name):
    return api.get("ConfigMap", name)["metadata"]["uid"]


def value(api, name):
    return api.get("ConfigMap", name)["data"]["key"]


def test_force_recreates_only_what_cannot_be_changed(flux, api):
    ks = flux.deploy({"all.yaml": [frozen("frozen", "old"), config_map("plain", {"key": "old"})]})
    before = uid(api, "frozen"), uid(api, "plain")
    ks.source.commit({"all.yaml": [frozen("frozen", "new"), config_map("plain", {"key": "new"})]})
    ks.wait_reason("ReconciliationFailed", "immutable")
    assert (value(api, "frozen"), value(api, "plain")) == ("old", "old")

    ks.patch(force=True)
    ks.wait_ready()
    assert (value(api, "frozen"), value(api, "plain")) == ("new", "new")
    assert (uid(api, "frozen") == before[0], uid(api, "plain") == before[1]) == (False, True)


def test_force_for_one_object_in_the_source_or_in_the_cluster(flux, api):
    ks = flux.deploy({"all.yaml": [frozen(name, "old") for name in ("label", "annotation", "live")]})
    api.patch("ConfigMap", "live", {"metadata": {"annotations": {f"{GROUP}/force": "enabled"}}}, manager="someone")
    objects = [
        frozen("label", "new", labels={f"{GROUP}/force": "enabled"}),
        frozen("annotation", "new", annotations={f"{GROUP}/force": "Enabled"}),
        frozen("live", "new"),
    ]
    ks.source.commit({"all.yaml": objects})
    ks.wait_ready()
    assert {value(api, name) for name in ("label", "annotation", "live")} == {"new"}


def test_force_recreates_a_deployment_whose_selector_changed(flux, api):
    ks = flux.deploy({"web.yaml": deployment("web")}, force=True)
    renamed = deployment("renamed")
    renamed["metadata"]["name"] = "web"
    ks.source.commit({"web.yaml": renamed})
    ks.wait_ready()
    assert api.get("Deployment", "web")["spec"]["selector"] == {"matchLabels": {"app": "renamed"}}


def test_an_ignored_field_is_set_at_first_and_then_left_alone(flux, api):
    def state(name):
        spec = api.get("Deployment", name)["spec"]
        return spec["replicas"], spec["template"]["spec"]["containers"][0]["image"]

    names = ("scaled-by-update", "scaled-by-apply", "fixed")
    rule = {"paths": ["/spec/replicas", "/spec/absent"], "target": {"kind": "Deployment", "name": "scaled-.*"}}
    ks = flux.deploy({"all.yaml": [deployment(name, replicas=2) for name in names]}, ignore=[rule])
    assert [state(name) for name in names] == [(2, "app:1")] * 3

    api.patch("Deployment", "scaled-by-update", {"spec": {"replicas": 5}}, manager="autoscaler")
    api.apply(deployment("scaled-by-apply") | {"spec": {"replicas": 6}}, manager="autoscaler")
    api.patch("Deployment", "fixed", {"spec": {"replicas": 7}}, manager="autoscaler")
    version = api.get("Deployment", "scaled-by-update")["metadata"]["resourceVersion"]
    ks.reconcile()
    assert [state(name)[0] for name in names] == [5, 6, 2]
    assert api.get("Deployment", "scaled-by-update")["metadata"]["resourceVersion"] == version

    ks.source.commit({"all.yaml": [deployment(name, image="app:2", replicas=3) for name in names]})
    ks.wait_ready()
    assert [state(name) for name in names] == [(5, "app:2"), (6, "app:2"), (3, "app:2")]
    managers = api.get("Deployment", "scaled-by-apply")["metadata"]["managedFields"]
    assert [each["manager"] for each in managers if "f:replicas" in each["fieldsV1"].get("f:spec", {})] == [
        "autoscaler"
    ]


def test_an_ignore_rule_without_a_target_keeps_a_hand_edit(flux, api):
    files = {"a.yaml": config_map("a", annotations={"example.com/host": "git"})}
    ks = flux.deploy(files, ignore=[{"paths": ["/metadata/annotations/example.com~1host"]}])
    edit = {"metadata": {"annotations": {"example.com/host": "hand"}}, "data": {"key": "hand"}}
    api.patch("ConfigMap", "a", edit, manager="kubectl-edit")
    ks.reconcile()
    assert api.get("ConfigMap", "a")["metadata"]["annotations"] == {"example.com/host": "hand"}
    assert value(api, "a") == "value"

    ks.patch(ignore=None)
    ks.wait_ready()
    assert api.get("ConfigMap", "a")["metadata"]["annotations"] == {"example.com/host": "git"}


def test_an_ignored_list_position_does_not_give_one_item_the_value_of_another(flux, api):
    def with_containers(*names):
        obj = deployment("web")
        obj["spec"]["template"]["spec"]["containers"] = [{"name": name, "image": f"{name}:1"} for name in names]
        return {"web.yaml": obj}

    def images():
        return [each["image"] for each in api.get("Deployment", "web")["spec"]["template"]["spec"]["containers"]]

    path = "/spec/template/spec/containers/0/image"
    ks = flux.deploy(with_containers("main"), ignore=[{"paths": [path]}])
    ks.source.commit(with_containers("proxy", "main"))
    ks.wait_ready()
    assert images() == ["proxy:1", "main:1"]

    edited = with_containers("proxy", "main")["web.yaml"]["spec"]
    edited["template"]["spec"]["containers"][0]["image"] = "proxy:2"
    api.patch("Deployment", "web", {"spec": edited}, manager="image-updater")
    ks.reconcile()
    assert images() == ["proxy:2", "main:1"]


def test_ssa_merge_keeps_what_kubectl_added(flux, api):
    objects = [config_map("merged", annotations={f"{GROUP}/ssa": "Merge"}), config_map("overridden")]
    ks = flux.deploy({"all.yaml": objects})
    for name in ("merged", "overridden"):
        api.patch("ConfigMap", name, {"data": {"key": "edited", "added": "by hand"}}, manager="kubectl-edit")
    ks.reconcile()
    assert api.get("ConfigMap", "merged")["data"] == {"key": "value", "added": "by hand"}
    assert api.get("ConfigMap", "overridden")["data"] == {"key": "value"}


def test_ssa_if_not_present_creates_and_prunes_but_never_updates(flux, api):
    once = {f"{GROUP}/ssa": "IfNotPresent"}
    ks = flux.deploy({"a.yaml": config_map("a", {"key": "first"}, annotations=once)})
    ks.source.commit({"a.yaml": config_map("a", {"key": "second"}, annotations=once)})
    ks.wait_ready()
    assert (value(api, "a"), ks.inventory_names) == ("first", {"ConfigMap/a"})

    api.delete("ConfigMap", "a")
    ks.reconcile()
    assert value(api, "a") == "second"

    ks.source.commit({"b.yaml": config_map("b")})
    ks.wait_ready()
    assert api.find("ConfigMap", "a") is None


def test_an_object_that_opts_out_in_the_source_is_listed_but_not_applied(flux, api):
    objects = [
        config_map("ignored", labels={f"{GROUP}/ssa": "ignore"}),
        config_map("disabled", annotations={f"{GROUP}/reconcile": "Disabled"}),
    ]
    ks = flux.deploy({"all.yaml": objects})
    assert ks.inventory_names == {"ConfigMap/ignored", "ConfigMap/disabled"}
    assert not api.names("ConfigMap") & {"ignored", "disabled"}


def test_reconcile_disabled_in_the_cluster_pauses_one_object(flux, api):
    def pause(name, word):
        api.patch("ConfigMap", name, {"metadata": {"annotations": {f"{GROUP}/reconcile": word}}}, manager="kubectl")

    ks = flux.deploy({"a.yaml": config_map("a"), "b.yaml": config_map("b")})
    pause("a", "disabled")
    pause("b", "disabled")
    ks.source.commit({"a.yaml": config_map("a", {"key": "new"})})
    ks.wait_ready()
    assert (value(api, "a"), value(api, "b")) == ("value", "value")

    pause("a", None)
    ks.reconcile()
    assert value(api, "a") == "new"


@pytest.mark.parametrize(
    ("policy", "prune", "deleted"),
    [
        ("MirrorPrune", True, True),
        ("MirrorPrune", False, False),
        ("Delete", False, True),
        ("WaitForTermination", False, True),
        ("Orphan", True, False),
    ],
)
def test_deletion_policy(flux, api, policy, prune, deleted):
    objects = [config_map("a"), config_map("kept", labels={f"{GROUP}/prune": "Disabled"})]
    flux.deploy({"all.yaml": objects}, deletionPolicy=policy, prune=prune).delete()
    assert api.names("ConfigMap") & {"a", "kept"} == ({"kept"} if deleted else {"a", "kept"})


def test_only_wait_for_termination_waits(flux, api):
    patient = flux.deploy({"a.yaml": config_map("a", finalizers=HOLD)}, deletionPolicy="WaitForTermination")
    hasty = flux.deploy({"b.yaml": config_map("b", finalizers=HOLD)}, name="hasty", deletionPolicy="Delete")
    patient.delete(wait=False)
    eventually(lambda: api.get("ConfigMap", "a")["metadata"]["deletionTimestamp"])
    hasty.delete()
    assert api.find(KIND, patient.name)
    api.force_delete("ConfigMap", "a")
    api.wait_gone(KIND, patient.name)


def test_the_timeout_ends_a_health_wait_and_a_wait_for_termination(flux, api):
    """One test for both, since a timeout is never under 30 seconds."""
    files = {"a.yaml": config_map("held", finalizers=HOLD)}
    stuck = flux.deploy(files, name="stuck", deletionPolicy="WaitForTermination", timeout="1s")
    stuck.delete(wait=False)
    checks = [
        {"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "namespace": flux.namespace}
        for name in ("slow", "absent", "fine")
    ]
    source = flux.source({"all.yaml": [deployment("slow"), deployment("fine")]})
    ks = flux.kustomization(source, healthChecks=checks, timeout="1s")
    api.roll_out("fine")

    message = ks.wait_reason("HealthCheckFailed", "timeout waiting for", timeout=120)["message"]
    assert f"Deployment/{flux.namespace}/slow status: 'InProgress'" in message
    assert f"Deployment/{flux.namespace}/absent status: 'NotFound'" in message
    assert "/fine" not in message
    assert flux.is_upstream or "replicas: 0/1" in message
    assert ks.condition("Healthy")["status"] == "False"
    api.wait_gone(KIND, "stuck")
    assert api.find("ConfigMap", "held")
