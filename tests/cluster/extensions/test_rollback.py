"""`kustos history`, kept revisions, `kustos rollback` and `kustos unpin`."""

import base64
import copy
import gzip

from tests.cluster.extensions.helpers import KEEP, edit, grant, kept_secrets, maps, present, shut, value_of
from tests.support.controller import RUNTIME_NAMESPACE
from tests.support.kustomization import Kustomization
from tests.support.manifests import config_map, deployment, manifest, secret, service_account
from tests.support.waiting import eventually

CLAIM = manifest(
    "v1",
    "PersistentVolumeClaim",
    "data",
    {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}},
)


def rows(kustos, name="app"):
    changes = kustos.json("history", name)["changes"]
    return [(each["revision"], each["result"], each["created"], each["changed"], each["deleted"]) for each in changes]


def sha(revision):
    return revision.rpartition(":")[2][:8]


def in_folder(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_history_names_the_bad_release_and_not_the_commit_after_it(flux, api, kustos):
    app = flux.deploy(maps("ab"), wait=True)
    first, second = app.source.revision, app.source.commit(maps("ac", "new"))
    app.wait_ready()
    good = [(second, "ReconciliationSucceeded", 1, 1, 1), (first, "ReconciliationSucceeded", 2, 0, 0)]
    eventually(lambda: rows(kustos) == good)

    bad = app.source.update({"web.yaml": deployment("web")})
    api.wait_for("Deployment", "web")
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    api.set_status("Deployment", "web", {"observedGeneration": 1, "conditions": [stalled]})
    app.wait_reason("HealthCheckFailed")
    readme = app.source.update({"README.md": "words"})
    app.wait(lambda obj: obj["status"]["history"][0]["metadata"]["revision"] == readme)

    assert rows(kustos) == [(bad, "HealthCheckFailed", 1, 0, 0), *good]
    line = kustos("get").stdout.splitlines()[1]
    assert (sha(bad) in line.split()[2], f"{sha(bad)} fails" in line, sha(readme) in line) == (True, True, False)
    assert f"{sha(bad)} is failing" in kustos("why", "app").stdout
    assert not kept_secrets(app)
    assert "keep-revisions" in kustos.error("rollback", "app", "--yes")


def test_a_pin_outlasts_the_parent_commits_a_restart_and_a_shut_window(flux, api, kustos, shown):
    source = flux.source()
    children = [
        flux.manifest(source, path="app", annotations={KEEP: "3"}),
        flux.manifest(source, name="shop", path="shop", dependsOn=[{"name": "app"}]),
    ]
    good = source.commit(
        {"top/k.yaml": children, **in_folder("app", maps("a", "good")), **in_folder("shop", maps("s"))}
    )
    top = flux.kustomization(source, name="top", path="top")
    app, shop = (Kustomization(api, name, source=source) for name in ("app", "shop"))
    shop.wait_ready()
    source.update(in_folder("app", {**maps("ab", "bad"), "claim.yaml": CLAIM}))
    shop.wait_ready()
    app.annotate({"kustos/windows": shut()})
    assert "add --yes" in kustos.error("rollback", "app")

    output = kustos("rollback", "app", "--yes").stdout
    assert all(text in output for text in ("-  key: bad", "+  key: good", "1 to delete, 1 to change, 1 to keep"))
    assert (present(api), value_of(api, "a"), app.status["lastAppliedRevision"]) == ("as", "good", good)
    assert "PersistentVolumeClaim" in app.wait_reason("HoldsData", condition="PruneDeferred")["message"]
    assert "deletionTimestamp" not in api.get("PersistentVolumeClaim", "data")["metadata"]
    assert app.wait_event("1 revision behind", reason="Pinned")["type"] == "Warning"

    edit(api, "a")
    flux.controller.restart()
    source.update(in_folder("shop", maps("s", "fixed")))
    shop.wait_ready()
    top.reconcile()
    assert " by " in app.wait_reason("Pinned", "2 revisions behind", condition="Pinned")["message"]
    assert (value_of(api, "a"), value_of(api, "s")) == ("good", "fixed")
    assert "Ready,deferred,pinned" in kustos("get", "app").stdout
    assert "the source was not applied" in kustos.error("reconcile", "app")
    shown(app, "2 revisions behind", "kustos unpin app")

    app.annotate({"kustos/windows": None})
    kustos("unpin", "app")
    assert (present(api), value_of(api, "a"), app.condition("Pinned")) == ("abs", "bad", {})
    assert [each["via"] for each in kustos.json("history", "app")["changes"]] == ["source", "pin", "source", "source"]


def test_only_what_a_render_read_is_kept_and_it_goes_with_the_kustomization(flux, api, kustos):
    api.create(secret("variables", {"TOKEN": "from-the-cluster"}))

    def release(number):
        objects = [
            config_map("a", {"key": f"v{number}", "token": "${TOKEN}"}),
            secret("s", {"pin": f"hidden-{number}"}),
        ]
        return {"app/all.yaml": objects, "other/b.yaml": config_map("elsewhere")}

    variables = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    app = flux.deploy(release(0), path="app", annotations={KEEP: "2"}, postBuild=variables)
    (stored,) = kept_secrets(app)
    files = gzip.decompress(base64.b64decode(stored["data"]["files.tar.gz"]))
    assert (b"${TOKEN}" in files, b"from-the-cluster" in files, b"elsewhere" in files) == (True, False, False)
    app.source.update({"other/b.yaml": config_map("changed")})
    app.wait_ready()
    assert kept_secrets(app) == [stored]

    for number in (1, 2):
        last = app.source.commit(release(number))
        app.wait_ready()
    eventually(lambda: len(kept_secrets(app)) == 2 and stored not in kept_secrets(app))
    diff = kustos("history", "app", "--diff", sha(last)).stdout
    assert ("-  key: v1" in diff, "+  key: v2" in diff, "(after)" in diff, "hidden" in diff) == (
        True,
        True,
        True,
        False,
    )
    assert "no change was introduced by" in kustos.error("history", "app", "--diff", "nonsense")
    app.delete()
    eventually(lambda: not kept_secrets(app))


def test_a_tenant_goes_back_without_reading_what_is_kept_and_a_changed_copy_is_refused(flux, api, kustos_as):
    api.create(service_account("tenant"))
    grant(api, ["*"])
    grant(api, ["get", "patch"], "kustomizations", role="on-call", api_group="kustomize.toolkit.fluxcd.io")
    tenant = kustos_as(api.service_account_token("tenant"))
    app = flux.deploy(in_folder("v1", maps("a")), path="v1", annotations={KEEP: "3"}, serviceAccountName="tenant")
    (stored,) = kept_secrets(app)
    app.patch(suspend=True)
    app.source.commit(in_folder("v2", maps("b")))
    app.patch(path="v2", suspend=None)
    app.wait_ready()

    assert "you may not read" in tenant("rollback", "app", "--yes").stderr
    assert present(api) == "a"
    assert f"by system:serviceaccount:{flux.namespace}:tenant" in app.condition("Pinned")["message"]
    other = flux.kustomization(app.source, name="other", annotations=app.get()["metadata"]["annotations"])
    other.wait_reason("RollbackFailed", "does not exist")

    api.delete("Secret", stored["metadata"]["name"], RUNTIME_NAMESPACE)
    stored["data"]["files.tar.gz"] = base64.b64encode(gzip.compress(bytes(1024))).decode()
    api.create(
        stored | {"apiVersion": "v1", "kind": "Secret", "metadata": {**stored["metadata"], "resourceVersion": ""}}
    )
    app.reconcile()
    assert "does not match its digest" in app.condition()["message"]
    assert present(api) == "a"
    tenant("unpin", "app")
    assert present(api) == "b"


def test_a_claim_that_has_grown_is_not_recreated_although_it_is_forced(flux, api, kustos):
    def release(size):
        claim = copy.deepcopy(CLAIM)
        claim["metadata"]["annotations"] = {"kustomize.toolkit.fluxcd.io/force": "enabled"}
        claim["spec"]["resources"]["requests"]["storage"] = size
        return {"claim.yaml": claim}

    app = flux.deploy(release("2Gi"), annotations={KEEP: "3"})
    api.force_delete("PersistentVolumeClaim", "data")
    app.source.commit(release("3Gi"))
    app.wait_ready()
    assert "which a rollback never deletes" in kustos("rollback", "app", "--yes", code=1).stderr
    assert "deletionTimestamp" not in api.get("PersistentVolumeClaim", "data")["metadata"]


def test_it_warns_where_going_back_would_undo_another_change_than_the_bad_one(flux, kustos):
    app = flux.deploy(maps("a", "first"), annotations={KEEP: "3"})
    app.source.commit(maps("a", "${WORD:=second}"))
    app.wait_ready()
    assert not kustos("rollback", "app", "--dry-run").stderr
    app.patch(postBuild={"substitute": {"WORD": "bad"}})
    app.wait_ready()
    assert "came from the spec or a variable" in kustos("rollback", "app", "--dry-run").stderr
    app.source.commit({"a.yaml": "a: ["})
    app.wait_reason("BuildFailed")
    assert "what fails to build has changed nothing" in kustos("rollback", "app", "--dry-run").stderr
    app.source.commit({"k.yaml": flux.manifest(app.source, name="child", suspend=True)})
    app.wait_ready()
    assert "its child Kustomizations" in kustos("rollback", "app", "--dry-run").stderr


def test_a_sibling_leaves_an_object_to_the_pinned_kustomization_that_wants_it(flux, api, kustos):
    source = flux.source(in_folder("one", maps("am")) | in_folder("two", maps("b")))
    one = flux.kustomization(source, name="one", path="one", annotations={KEEP: "3"})
    two = flux.kustomization(source, name="two", path="two")
    one.wait_ready()
    uid = api.get("ConfigMap", "m")["metadata"]["uid"]
    source.commit(in_folder("one", maps("a")) | in_folder("two", maps("bm")))
    eventually(lambda: two.wait_ready() and "ConfigMap/m" not in one.inventory_names)
    one.patch(suspend=True)
    assert "once it is resumed" in kustos("rollback", "one", "--yes").stdout

    source.update({"two/m.yaml": None})
    two.wait_reason("Transferring", condition="PruneDeferred")
    kustos("resume", "one")
    eventually(lambda: two.inventory_names == {"ConfigMap/b"})
    assert api.get("ConfigMap", "m")["metadata"]["uid"] == uid
