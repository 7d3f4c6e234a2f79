"""`kustos preflight` tells drift and pending work from a disagreement, and says what it could not check."""

import base64
import json

from tests.cluster.api.conftest import grant  # noqa: F401
from tests.cluster.preflight.helpers import MANAGER, PEER, as_if_applied, findings, set_ready
from tests.support.controller import KUSTOS
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, deployment, manifest, secret
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.source import file_bytes
from tests.support.waiting import eventually

FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}


def reapply(api, kind, name, **content):
    """Changes an object as if the controller in charge had rendered it otherwise."""
    live = api.get(kind, name)
    api.apply(manifest("v1", kind, name, content, labels=live["metadata"]["labels"]), manager=MANAGER)


def test_drift_and_a_pending_revision_are_no_difference(flux, api, in_charge, kustos):
    maps = [config_map("edited"), config_map("deleted"), config_map("cut", {"a": "1", "b": "2"})]
    flux.deploy({"a.yaml": [*maps, deployment("web")]})
    behind = flux.deploy({"a.yaml": [config_map("old"), config_map("changes")]}, name="behind")
    flux.deploy({"a.yaml": config_map("resting")}, name="resting").patch(suspend=True)
    flux.kustomization(flux.source({"a.yaml": "a: ["}, name="broken"), name="broken").wait_reason("BuildFailed")
    text = kustos("preflight").stdout
    assert text.endswith("\n4 Kustomizations, 6 objects: no difference (1 failing, 1 suspended)\n")
    assert "upstream fails too, with BuildFailed" in text and "/resting\n    it is suspended" in text

    in_charge.kill()
    api.patch("ConfigMap", "edited", {"data": {"key": "by hand"}}, manager="someone")
    api.patch("ConfigMap", "cut", {"data": {"b": None}})
    api.delete("ConfigMap", "deleted")
    behind.source.commit({"a.yaml": [config_map("new"), config_map("changes", {"key": "2"})]})
    report = kustos.json("preflight")
    assert findings(report) == {
        ("drift", "change", "edited"),
        ("drift", "change", "cut"),
        ("drift", "create", "deleted"),
    }
    assert findings(report, "behind") == {
        ("pending", "create", "new"),
        ("pending", "change", "changes"),
        ("pending", "prune", "old"),
    }
    assert report["summary"].endswith(" 6 objects: no difference (3 pending, 3 drifted, 1 failing, 1 suspended)")
    assert api.names("ConfigMap") >= {"old"} and not api.names("ConfigMap") & {"new", "deleted"}


def test_a_disagreement_is_shown_with_its_diff_and_no_secret(flux, api, in_charge, kustos):
    key = AgeKey.generate()
    api.create(secret("keys", {"a.agekey": key.identity}))
    api.create(secret("vars", {"token": "variable-secret"}))
    files = {
        "a.yaml": [config_map("plain", {"size": "1", "token": "${token}"}), config_map("untracked")],
        "b.yaml": encrypt_manifest(secret("login", {"password": "decrypted-secret"}), age=key.recipient),
    }
    app = flux.deploy(files, postBuild=FROM_SECRET, decryption={"provider": "sops", "secretRef": {"name": "keys"}})
    in_charge.kill()

    api.patch("Secret", "vars", {"stringData": {"token": "rotated-secret"}})
    assert findings(kustos.json("preflight", "app")) == {("pending", "change", "plain")}

    api.patch("Secret", "vars", {"stringData": {"token": "variable-secret"}})
    reapply(api, "ConfigMap", "plain", data={"size": "2", "token": "earlier-secret"})
    reapply(api, "Secret", "login", data={"password": base64.b64encode(b"live-secret").decode()})
    labels = api.get("ConfigMap", "plain")["metadata"]["labels"]
    api.create(config_map("extra", labels=labels))
    entries = [each.replace("untracked", "extra") for each in app.inventory]
    api.set_status(KIND, "app", {"inventory": {"entries": [{"id": each, "v": "v1"} for each in entries]}})
    report = kustos("preflight", "app", "-o", "json", code=1).stdout
    assert findings(json.loads(report)) == {
        ("difference", "change", "plain"),
        ("difference", "change", "login"),
        ("difference", "prune", "extra"),
        ("difference", "track", "untracked"),
    }
    markdown = kustos("preflight", "-o", "markdown", code=1).stdout
    assert '+  size: "1"' in markdown and markdown.endswith("**1 Kustomization, 3 objects: 4 differences**\n")
    for word in ("variable", "decrypted", "earlier", "live"):
        for spelling in (f"{word}-secret", base64.b64encode(f"{word}-secret".encode()).decode()):
            assert spelling not in report + markdown


def test_what_cannot_be_checked_is_not_fine(flux, api, shared_controller, kustos_as, grant):  # noqa: F811
    shared_controller.kill()
    api.create(manifest("v1", "Service", "source-controller", {"spec": {"ports": [{"port": 80}]}}))
    api.create(manifest("v1", "Endpoints", "source-controller"))
    sealed = encrypt_manifest(secret("a", {"a": "b"}), age=AgeKey.generate().recipient)
    cases = {
        "rights": ({"a.yaml": deployment("web")}, {}, "cannot patch"),
        "tenant": ({"a.yaml": config_map("a")}, {"serviceAccountName": "other"}, "cannot impersonate"),
        "itself": ({"a.yaml": config_map("a")}, {"serviceAccountName": "user"}, "cannot impersonate"),
        "key": ({"a.yaml": sealed}, {"decryption": {"provider": "sops"}}, "no age identity"),
        "cloud": ({"a.yaml": config_map("a")}, {"kubeConfig": {"configMapRef": {"name": "c"}}}, "as a Job"),
        # The API server's proxy answers, but finds no Pod behind the Service.
        "artifact": ({"a.yaml": config_map("a")}, {}, "503"),
    }
    for name, (files, spec, _) in cases.items():
        source = flux.source(name=name)
        source.commit(files, host=f"source-controller.{flux.namespace}.svc.cluster.local." * (name == "artifact"))
        api.create(flux.manifest(source, name=name, **spec))
        as_if_applied(api, name, source.revision)
    grant("user", "kustomizations", "gitrepositories", "configmaps", "services/proxy")
    report = kustos_as(api.service_account_token("user")).json("preflight", code=2)
    for result in report["kustomizations"]:
        (finding,) = result["findings"]
        assert finding["category"] == "unchecked" and cases[result["name"]][2] in finding["message"], result
    assert "deployments" in report["controllers"][0]["findings"][0]["message"]
    assert report["summary"].endswith("no difference found, 7 unchecked")


def test_the_deployments_flags_are_used_and_can_be_added_to(flux, api, shared_controller, kustos, deployed):
    shared_controller.kill()
    source = flux.source({"a.yaml": config_map("a", {"a": "x${unset}"})})
    api.create(flux.manifest(source, postBuild={"substitute": {"other": "1"}}))
    as_if_applied(api, "app", source.revision, [config_map("a", {"a": "x"})])
    env = [{"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}]
    env.append({"name": "WORKERS", "value": "$(CPUS)0"})
    gate, needs_gate = "--feature-gates=ObjectLevelWorkloadIdentity=true", "--default-kubeconfig-service-account=a"
    assert "needs --feature-gates" in kustos("preflight", "--", needs_gate, code=2).stderr
    deployed("--concurrent", "$(WORKERS)", gate, version="v1.8.5", env=env)
    text = kustos("preflight", code=1).stdout
    assert "version 1.8.5" in text and "since 1.9, and so in kustos, a variable with no value" in text
    assert "It would not be Ready" in text and "since Flux 2.9 that is an error" in text
    kustos("preflight", "--", "--feature-gates=StrictPostBuildSubstitutions=false", needs_gate)


def test_upstreams_state_neither_hides_a_difference_nor_makes_one(flux, api, shared_controller, kustos):
    shared_controller.kill()
    url = flux.artifact_server.add("/base.yaml", file_bytes(config_map("remote", {"key": "moved on"})))
    optional = {"substituteFrom": [{"kind": "ConfigMap", "name": "gone", "optional": True}], "substitute": {"a": "b"}}
    cases = {
        "waiting": ({"a.yaml": config_map("waiting", {"key": "ours"})}, {}, config_map("waiting")),
        "rechecking": ({"a.yaml": deployment("rechecking")}, {"wait": True}, deployment("rechecking")),
        "unfetched": ({"a.yaml": config_map("unfetched")}, {}, config_map("unfetched")),
        "remote": ({"kustomization.yaml": {"resources": [url]}}, {}, config_map("remote")),
        "optional": ({"a.yaml": config_map("o", {"key": "${v:=default}"})}, {"postBuild": optional}, config_map("o")),
    }
    for name, (files, spec, applied) in cases.items():
        source = flux.source(files, name=name)
        api.create(flux.manifest(source, name=name, **spec))
        as_if_applied(api, name, source.revision, [applied])
    set_ready(api, "waiting", "False", "DependencyNotReady")
    set_ready(api, "rechecking", "Unknown", "Progressing")
    set_ready(api, "unfetched", "False", "ArtifactFailed")
    report = kustos.json("preflight", code=2)
    assert findings(report, "waiting") == {("difference", "change", "waiting")}
    assert findings(report, "rechecking") == {("drift", "fail", "rechecking")}
    assert findings(report, "unfetched") == {("unchecked", "succeed", None)}
    said = {each["name"]: each["findings"][0]["message"] for each in report["kustomizations"]}
    assert "a remote base may have changed" in said["remote"] and "gone may have been deleted" in said["optional"]


def test_a_policy_that_goes_by_who_asks_leaves_it_unchecked(flux, api, in_charge, kustos):
    flux.deploy({"a.yaml": config_map("guarded")})
    in_charge.kill()
    name, group = flux.unique("only-flux"), "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": ["guarded"]}]},
        "validations": [{"expression": "request.userInfo.username == 'flux'"}],
    }
    api.create(manifest(group, "ValidatingAdmissionPolicy", name, {"spec": policy}))
    binding = {"spec": {"policyName": name, "validationActions": ["Deny"]}}
    api.create(manifest(group, "ValidatingAdmissionPolicyBinding", name, binding))
    assert findings(eventually(lambda: kustos.json("preflight", code=2))) == {("unchecked", None, "guarded")}


def test_errors_exit_with_2(kustos, monkeypatch):
    assert "not found" in kustos.error("preflight", "missing", code=2)
    assert "-A looks in all" in kustos.error("preflight", code=2)
    assert "unknown flag" in kustos("preflight", "--", "--concurent=1", code=2).stderr
    monkeypatch.setattr("kustos.cli.preflight.run.run", None)
    assert "TypeError" in kustos("preflight", code=2).stderr


def test_why_says_when_another_controller_ignores_the_annotations(flux, api, kustos):
    def titles():
        return [note["title"] for note in kustos.json("why", "app")["notes"] if note["title"] != "Revisions"]

    ours = flux.start_controller(program=KUSTOS)
    app = flux.deploy({"a.yaml": config_map("a")}, annotations={"kustos/prune-limit": "1"})
    assert titles() == ["kustos/prune-limit"] and "only if kustos" not in kustos("why", "app").stdout
    assert "annotations-ignored" not in kustos("get").stdout
    ours.kill()
    if PEER:
        flux.start_controller(program=PEER)
        app.reconcile()
    else:
        api.set_status(KIND, "app", {"history": [app.status["history"][0] | {"metadata": {"revision": "a"}}]})
    assert titles() == ["Another controller"]
    assert "No effect: kustos/prune-limit" in kustos("why", "app").stdout
    assert "Ready,annotations-ignored" in kustos("get").stdout
    api.create(
        flux.manifest({"kind": "GitRepository", "name": "none"}, name="new", annotations={"kustos/drift": "watch"})
    )
    assert "only if kustos runs it" in kustos("why", "new").stdout
