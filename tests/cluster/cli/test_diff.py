"""`kustos diff NAME --path FOLDER`."""

import base64

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.support.archives import write_files
from tests.support.kustomization import API_VERSION
from tests.support.manifests import config_map, deployment, manifest, namespace, secret, service, service_account
from tests.support.sops import AgeKey, encrypt_manifest
from tests.support.source import file_bytes
from tests.support.waiting import eventually

pytestmark = pytest.mark.parity


@pytest.fixture
def checkout(tmp_path_factory):
    """Writes files to a new folder."""
    return lambda files: write_files(tmp_path_factory.mktemp("checkout"), {n: file_bytes(c) for n, c in files.items()})


def actions(result):
    return [(change["action"], change["kind"], change["name"]) for change in result["changes"]]


def test_shows_what_the_controller_then_does_and_changes_nothing(flux, api, kustos, checkout):
    keep = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}
    job = deployment("job")
    files = {
        "apps/same.yaml": [service("same"), secret("same", {"key": "value"})],
        "apps/web.yaml": deployment("web"),
        "apps/job.yaml": job,
        "apps/old.yaml": [config_map("old"), config_map("kept", annotations=keep)],
    }
    app = flux.deploy(files, path="./apps", force=True, images=[{"name": "app", "newTag": "2"}])
    for folder in (checkout(files), checkout(files) / "apps"):
        assert kustos("diff", "app", "--path", folder).stdout == "No changes.\n"

    job["spec"]["selector"]["matchLabels"] = job["spec"]["template"]["metadata"]["labels"] = {"app": "other"}
    files |= {"apps/web.yaml": deployment("web", replicas=3), "apps/old.yaml": config_map("new")}
    folder, before = checkout(files), api.list("Deployment")
    result = kustos.json("diff", "app", "--path", folder, code=1)
    assert actions(result) == [
        ("delete", "ConfigMap", "old"),
        ("recreate", "Deployment", "job"),
        ("change", "Deployment", "web"),
        ("create", "ConfigMap", "new"),
    ]
    edits = [
        [line[0] + line[1:].strip() for line in c["diff"].splitlines() if line[0] in "+-"] for c in result["changes"]
    ]
    assert edits[1] == ["-app: job", "+app: other"] * 2
    assert edits[2] == ["-replicas: 1", "+replicas: 3"]
    assert "### To delete" in kustos("diff", "app", "--path", folder, "-o", "markdown", code=1).stdout
    assert api.list("Deployment") == before
    assert not api.find("ConfigMap", "new")

    app.source.commit(files)
    app.wait_ready()
    kustos("diff", "app", "--path", folder)
    assert api.find("ConfigMap", "kept")


def test_no_secret_is_shown_neither_the_new_nor_the_old(flux, api, kustos, checkout):
    key = AgeKey.generate()
    api.create(secret("keys", {"a.agekey": key.identity}))
    api.create(secret("values", {"token": "first-token-value"}))

    def files(password):
        encrypted = encrypt_manifest(secret("login", {"password": password}), age=key.recipient)
        return {"login.yaml": encrypted, "map.yaml": config_map("map", {"url": "https://${token}@host"})}

    flux.deploy(
        files("first-password"),
        decryption={"provider": "sops", "secretRef": {"name": "keys"}},
        postBuild={"substituteFrom": [{"kind": "Secret", "name": "values"}]},
    ).patch(suspend=True)
    kustos("diff", "app", "--path", checkout(files("first-password")))

    api.patch("Secret", "values", {"stringData": {"token": "other-secret-word"}})
    folder = checkout(files("second-password"))
    output = kustos("diff", "app", "--path", folder, code=1).output
    assert "2 to change" in output
    for value in ("first-token-value", "other-secret-word", "first-password", "second-password"):
        assert value not in output
        assert base64.b64encode(value.encode()).decode() not in output
    assert "other-secret-word" in kustos("diff", "app", "--path", folder, "--show-secrets", code=1).stdout


def test_runs_as_the_tenant_and_reports_every_refusal(flux, api, kustos, kustos_as, checkout):
    api.create(service_account("tenant"))
    source = flux.source()
    for name, account in (("limited", "tenant"), ("free", None)):
        api.create(flux.manifest(source, name=name, serviceAccountName=account, suspend=True))
    folder = checkout({"all.yaml": [config_map("a"), config_map("b")]})
    kustos("diff", "free", "--path", folder, code=1)
    refused = kustos("diff", "limited", "--path", folder, code=2)
    assert refused.stdout == ""
    assert refused.stderr.count(f'"system:serviceaccount:{flux.namespace}:tenant" cannot patch') == 2

    controller = deployment("kustomize-controller", namespace="flux-system")
    controller["spec"]["template"]["spec"]["containers"][0]["args"] = ["--default-service-account=tenant"]
    api.create(controller)
    try:
        assert ':tenant" cannot patch' in kustos("diff", "free", "--path", folder, code=2).stderr
    finally:
        api.delete("Deployment", "kustomize-controller", "flux-system")


def test_objects_in_a_new_namespace_or_of_a_new_kind_count_as_creations(flux, api, kustos, checkout):
    api.create(flux.manifest(flux.source(), targetNamespace=None, suspend=True))
    new, group = flux.unique("new"), f"{flux.unique('x')}.example.com"
    widget = manifest(f"{group}/v1", "Widget", "w", namespace=new)
    files = {"all.yaml": [namespace(new), config_map("a", namespace=new), schemaless_crd("Widget", group), widget]}
    changes = kustos.json("diff", "app", "--path", checkout(files), code=1)["changes"]
    assert {change["kind"]: (change["action"], "note" in change) for change in changes} == {
        "ConfigMap": ("create", True),
        "CustomResourceDefinition": ("create", False),
        "Namespace": ("create", False),
        "Widget": ("create", True),
    }


def test_errors_exit_with_2(flux, api, kustos, checkout):
    source, folder = flux.source(), checkout({"a.yaml": namespace(flux.unique("outside"))})
    api.create(flux.manifest(source, suspend=True, annotations={"kustos/limit-to-namespace": "true"}))
    assert "not found" in kustos.error("diff", "absent", "--path", folder, code=2)
    assert "is not a folder" in kustos.error("diff", "app", "--path", folder / "absent", code=2)
    assert "a.yaml" in kustos.error("diff", "app", "--path", checkout({"a.yaml": "a: ["}), code=2)
    assert "it is cluster-scoped" in kustos.error("diff", "app", "--path", folder, code=2)


def test_no_earlier_secret_is_shown_in_a_field_that_goes(flux, api, kustos, checkout):
    api.create(secret("values", {"token": "first-token-value"}))
    data = {"gone": "${token}", "plain": "${token}", "file": "kept line\ntoken=${token}\n"}
    post_build = {"substituteFrom": [{"kind": "Secret", "name": "values"}]}
    flux.deploy({"map.yaml": config_map("map", data)}, postBuild=post_build).patch(suspend=True)
    api.patch("Secret", "values", {"stringData": {"token": "other-secret-word"}})
    folder = checkout({"map.yaml": config_map("map", {"plain": "public", "file": "kept line\nnew line\n"})})
    output = kustos("diff", "app", "--path", folder, code=1).output
    assert "first-token-value" not in output
    assert all(line in output for line in ("-  gone: '***'", "+  plain: public", "\n     kept line"))
    assert "first-token-value" in kustos("diff", "app", "--path", folder, "--show-secrets", code=1).stdout


def test_says_what_the_controller_would_keep(flux, api, kustos, checkout):
    used, stays = flux.unique("used"), config_map("stays", namespace=flux.namespace)
    shared, old = (config_map(name, namespace=flux.namespace) for name in ("shared", "old"))
    other = flux.deploy({"all.yaml": shared}, name="other", targetNamespace=None, prune=False)
    app = flux.deploy({"all.yaml": [stays, shared, old, namespace(used)]}, targetNamespace=None)
    flux.deploy({"a.yaml": config_map("a")}, name="lodger", targetNamespace=used)
    folder = checkout({"all.yaml": stays})

    def notes(limit):
        app.annotate({"kustos/prune-limit": limit})
        changes = kustos.json("diff", "app", "--path", folder, code=1)["changes"]
        return {change["name"]: (change["action"], change.get("note")) for change in changes}

    assert notes("1") == {
        "old": ("delete", None),
        "shared": ("keep", f"Kustomization {flux.namespace}/{other.name} has it in its inventory"),
        used: ("keep", f"Kustomization {flux.namespace}/lodger still has objects in it"),
    }
    assert notes("0")["old"] == ("delete", "held for approval, since the prune limit is 0")


def test_a_deleted_child_takes_its_objects_along_but_not_those_that_move(flux, api, kustos, checkout):
    source = flux.source()

    def child(name, **spec):
        reference = {"kind": "GitRepository", "name": source.name}
        spec = {"interval": "1h", "prune": True, "path": name, "sourceRef": reference} | spec
        return manifest(API_VERSION, "Kustomization", name, {"spec": spec | {"targetNamespace": flux.namespace}})

    stays = {"top/peer.yaml": child("peer"), "peer/a.yaml": config_map("own")}
    source.commit(
        stays
        | {
            "top/db.yaml": [child("db"), child("orphans", prune=False), config_map("to-peer")],
            "db/a.yaml": [config_map("precious"), config_map("to-new"), child("deep")],
            "deep/a.yaml": config_map("deepest"),
            "orphans/a.yaml": config_map("orphan"),
        }
    )
    flux.kustomization(source, name="top", path="top", wait=True).wait_ready()
    eventually(lambda: api.get("Kustomization", "deep")["status"]["inventory"])
    files = stays | {
        "peer/b.yaml": config_map("to-peer"),
        "top/new.yaml": child("new"),
        "new/a.yaml": config_map("to-new"),
    }
    changes = kustos.json("diff", "top", "--path", checkout(files) / "top", code=1)["changes"]
    assert {each["name"]: each["action"] for each in changes} == {
        **dict.fromkeys(("db", "orphans", "precious", "deep", "deepest"), "delete"),
        **dict.fromkeys(("orphan", "to-peer", "to-new"), "keep"),
        "new": "create",
    }
    assert {each["name"]: each.get("kustomization") for each in changes}["deepest"] == f"{flux.namespace}/deep"
    comment = kustos("diff", "top", "--path", checkout(files | {"peer/b.yaml": "["}), "-o", "markdown", code=1).stdout
    assert f"Kustomization {flux.namespace}/peer: it does not render" in comment

    source.commit(files)
    eventually(lambda: not api.find("ConfigMap", "deepest") and not api.find("Kustomization", "db"))
    assert {each["metadata"]["name"] for each in api.list("ConfigMap")} >= {"orphan", "to-peer", "to-new", "own"}


def test_the_ignore_rules_of_the_source_apply(flux, api, kustos, checkout):
    files = {"a.yaml": config_map("a")}
    app = flux.deploy(files)
    api.patch("GitRepository", app.source.name, {"spec": {"ignore": "/drafts/"}})
    assert kustos("diff", "app", "--path", checkout(files | {"drafts/b.yaml": "["})).stdout == "No changes.\n"
