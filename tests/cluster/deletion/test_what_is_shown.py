"""A deferred deletion can be seen without Events, and every preview agrees with what the controller then does."""

from tests.cluster.deletion.helpers import KEEP, LIMIT, TYPO, siblings, wait_deferred, wait_nothing_deferred
from tests.cluster.guarantees.helpers import config_maps
from tests.support.manifests import config_map, namespace
from tests.support.remotes import commit
from tests.support.source import file_bytes
from tests.support.waiting import eventually


def gauge(flux, name):
    lines = flux.controller.metrics().splitlines()
    ours = [each for each in lines if each.startswith("kustos_deferred_deletions{") and f'"{flux.namespace}"' in each]
    return sum(float(each.split()[-1]) for each in ours if f'name="{name}"' in each)


def test_the_condition_the_metric_get_and_why(flux, api, kustos):
    source = flux.source(config_maps("a", "x", "y", folder="giver") | config_maps("b", folder="taker"))
    giver, _ = siblings(flux, source, "giver", "taker")
    source.update({"giver/x.yaml": None, "giver/y.yaml": None, "taker/typo.yaml": TYPO})
    lines = wait_deferred(giver, "SiblingBroken").splitlines()
    giver.wait_ready()
    assert sorted(each.split()[0] for each in lines) == [f"ConfigMap/{flux.namespace}/{name}" for name in "xy"]
    assert all(f"{flux.namespace}/taker" in each and "This ends when" in each for each in lines)
    eventually(lambda: gauge(flux, "giver") == 2)
    assert "deferred" in kustos("get").stdout
    explanation = " ".join(kustos("why", "giver").stdout.split())
    assert all(each in explanation for each in lines), explanation

    giver.patch(prune=False)
    wait_nothing_deferred(giver)
    eventually(lambda: gauge(flux, "giver") == 0)
    assert "deferred" not in kustos("get").stdout
    assert (giver.inventory_names, api.names("ConfigMap")) == ({"ConfigMap/a"}, set("abxy"))


def test_a_plan_and_both_diffs_foresee_what_the_controller_deletes(flux, api, kustos, tmp_path):
    here, full, empty = flux.namespace, flux.unique("full"), flux.unique("empty")
    source = flux.source()
    fleet = [
        flux.manifest(source, name=name, path=name, targetNamespace=None, annotations={LIMIT: "2"})
        for name in ("app", "other")
    ]
    after = {
        "fleet/all.yaml": fleet,
        "app/a.yaml": config_map("a", namespace=here),
        "other/all.yaml": [config_map("shared", namespace=here), config_map("inside", namespace=full)],
    }
    leaving = [config_map(name, namespace=here) for name in ("dropped", "shared")]
    leaving += [config_map("kept", namespace=here, annotations=KEEP), namespace(full), namespace(empty)]
    before = after | {"app/leaving.yaml": leaving}
    source.commit(before)
    api.create(namespace(full))
    siblings(flux, source, "other", targetNamespace=None)
    (app,) = siblings(flux, source, "app", targetNamespace=None, annotations={LIMIT: "2"})
    going = {"dropped", empty}

    repository = tmp_path / "repository"
    commit(repository, {path: file_bytes(content).decode() for path, content in before.items()})
    (repository / "app/leaving.yaml").unlink()
    live = kustos.json("diff", "app", "--path", repository, code=1)
    offline = kustos.json("diff", repository, "--path", "fleet", "--base", "HEAD", code=1)
    for result in (live, offline):
        # A diff of two commits lists every removal from the repository, and notes those that delete nothing.
        removals = [each for each in result["changes"] if each["action"] == "delete"]
        assert {each["name"] for each in removals if "left in the cluster" not in each.get("note", "")} == going

    app.patch(suspend=True)
    app.annotate({"kustos/plan": "true"})
    source.commit(after)
    plan = app.wait_reason("PlanSucceeded", source.revision, condition="Planned")["message"].splitlines()
    assert {line.split()[0].rpartition("/")[2] for line in plan if line.endswith("would be deleted")} == going

    app.annotate({"kustos/plan": None})
    app.patch(suspend=False)
    deleted = app.wait_event("dropped deleted")["message"].splitlines()
    assert {line.split()[0].rpartition("/")[2] for line in deleted} == going
