"""`kustos controller --shadow` beside a controller that is in charge, with the rights that `install` gives it."""

import pytest
import yaml

from kustos.localcluster.errors import RequestFailed
from tests.cluster.api.conftest import grant  # noqa: F401
from tests.cluster.preflight.helpers import as_if_applied, metric
from tests.support.api import Api
from tests.support.controller import RUNTIME_NAMESPACE, Controller, with_constants
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, manifest, namespace, secret
from tests.support.waiting import eventually

COMPARISONS, DISAGREEMENTS = "kustos_shadow_comparisons_total", "kustos_shadow_disagreements"


@pytest.fixture
def shadow(flux, api, kustos, tmp_path):
    assert "PrometheusRule/flux-system/kustos-shadow left out" in kustos("install", "--shadow", "--apply").stdout
    token = api.service_account_token("kustos-shadow", RUNTIME_NAMESPACE)
    (tmp_path / "shadow.kubeconfig").write_text(flux.plane.kubeconfig_text(token=token))
    deployment = api.get("Deployment", "kustos-shadow", RUNTIME_NAMESPACE)
    flags = [*deployment["spec"]["template"]["spec"]["containers"][0]["args"], "--enable-leader-election"]
    controller = Controller(tmp_path / "shadow", tmp_path / "shadow.kubeconfig", [*flags, "--log-level=debug"])
    controller.token = token
    yield controller.start()
    print(controller.log_text)
    assert controller.stop() == 0
    for obj in yaml.safe_load_all(kustos("install", "--shadow", "--no-monitoring").stdout):
        api.force_delete(obj["kind"], obj["metadata"]["name"], RUNTIME_NAMESPACE)


def wait_compared(shadow, name, revision):
    return eventually(lambda: shadow.logs(msg="compared", name=name, revision=revision), what=f"a look at {name}")


def test_it_follows_commits_and_writes_nothing(flux, api, in_charge, shadow):
    api.create(secret("kubeconfig", {"value": flux.plane.kubeconfig_text()}))
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}]
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "role", {"rules": rules})
    source = flux.source({"a/a.yaml": [role, config_map("moves")], "b/b.yaml": config_map("b")})
    both = [flux.kustomization(source, name=name, path=name) for name in "ab"]
    remote = flux.deploy({"a.yaml": config_map("far")}, name="remote", kubeConfig={"secretRef": {"name": "kubeconfig"}})
    for commit in (
        {},
        {"a/a.yaml": [role, config_map("new")], "b/b.yaml": [config_map("b"), config_map("moves")]},
        {"b/b.yaml": "a: ["},
        {"a/a.yaml": role, "b/b.yaml": config_map("b", {"key": "2"})},
    ):
        revision = source.update(commit)
        for ks in both:
            wait_compared(shadow, ks.name, revision)
    wait_compared(shadow, "remote", remote.source.revision)
    assert shadow.logs(level="warn", msg="disagreement") == shadow.logs(msg="unchecked") == []
    assert metric(shadow, COMPARISONS) >= 9 and metric(shadow, DISAGREEMENTS) == 0
    assert "leader_election_master_status{" not in shadow.metrics()

    with Api(flux.plane, flux.namespace, shadow.token) as as_shadow:
        for write, refusal in (
            (lambda: as_shadow.patch("ConfigMap", "b", {"data": {"key": "3"}}), "only read and dry-run"),
            (lambda: as_shadow.set_status(KIND, "a", {"lastAppliedRevision": "a"}), "only read and dry-run"),
            (lambda: as_shadow.service_account_token("kustos-shadow", RUNTIME_NAMESPACE), "only read and dry-run"),
            (lambda: as_shadow.delete("ConfigMap", "b"), "cannot delete"),
        ):
            with pytest.raises(RequestFailed, match=refusal):
                write()


def test_a_disagreement_is_logged_once_and_counted_while_it_lasts(flux, api, shared_controller, shadow):
    shared_controller.kill()
    shared = namespace(flux.unique("shared"))
    inside = config_map("inside", namespace=shared["metadata"]["name"])
    kept = config_map("kept", namespace=flux.namespace)
    plants = {"outer": [shared, kept], "inner": [inside], "app": [config_map("a", namespace=flux.namespace)]}
    sources = {name: flux.source({"a.yaml": objects}, name=name) for name, objects in plants.items()}
    for name, objects in plants.items():
        api.create(flux.manifest(sources[name], name=name, targetNamespace=None))
        as_if_applied(api, name, sources[name].revision, objects)
        wait_compared(shadow, name, sources[name].revision)

    # Upstream deletes a Namespace in which another Kustomization has objects, before the shadow can look.
    revision = sources["outer"].commit({"a.yaml": kept})
    api.delete("Namespace", shared["metadata"]["name"])
    as_if_applied(api, "outer", revision, [kept])
    revision = sources["app"].commit({"a.yaml": config_map("a", {"key": "ours"}, namespace=flux.namespace)})
    as_if_applied(api, "app", revision, [config_map("a", {"key": "theirs"})])
    eventually(lambda: metric(shadow, DISAGREEMENTS) == 2)
    (deletion,) = shadow.logs(msg="disagreement", name="outer")
    assert (deletion["would"], deletion["row"]) == ("keep", "container-in-use")

    as_if_applied(api, "app", revision := sources["app"].update({}), [config_map("a", {"key": "theirs"})])
    wait_compared(shadow, "app", revision)
    (change,) = shadow.logs(msg="disagreement", name="app")
    assert "-  key: theirs\n+  key: ours" in change["diff"]

    # A new process finds again what still stands, but cannot know of the deletion.
    shadow.restart()
    eventually(lambda: len(shadow.logs(msg="disagreement", name="app")) == 2)
    assert metric(shadow, DISAGREEMENTS) == 1
    as_if_applied(api, "app", sources["app"].update({}), [config_map("a", {"key": "ours"})])
    eventually(lambda: metric(shadow, DISAGREEMENTS) == 0)


def test_a_comparison_that_comes_to_no_answer_is_unchecked(flux, api, grant, tmp_path):  # noqa: F811
    # Without `get` it can never confirm that upstream has stood still.
    grant("lister", "kustomizations", "gitrepositories", verbs=["list", "watch"])
    (kubeconfig := tmp_path / "lister").write_text(
        flux.plane.kubeconfig_text(token=api.service_account_token("lister"))
    )
    module = "kustos.controller.manager.shadow"
    shadow = flux.start_controller(
        *("--shadow", "--watch-all-namespaces=false"),
        env={"RUNTIME_NAMESPACE": flux.namespace},
        kubeconfig=kubeconfig,
        program=with_constants({f"{module}.ATTEMPTS": 2, f"{module}.SECOND_LOOK_AFTER": 0.1}),
    )
    source = flux.source({"a.yaml": config_map("a")})
    api.create(flux.manifest(source))
    as_if_applied(api, "app", source.revision, [config_map("a")])
    eventually(lambda: metric(shadow, "kustos_shadow_unchecked") == 1)
    assert "cannot get" in shadow.logs(msg="unchecked")[0]["cause"] and metric(shadow, COMPARISONS) == 0
