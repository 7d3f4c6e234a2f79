"""`kustos/prune-limit`, `--prune-limit` and `kustos approve`."""

from tests.cluster.extensions.helpers import grant, maps, present
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, service_account
from tests.support.waiting import eventually

LIMIT = "kustos/prune-limit"


def test_a_larger_prune_is_held_while_the_rest_is_applied(flux, api, shown):
    app = flux.deploy(maps("abcdef"), annotations={LIMIT: "2"})
    app.source.commit(maps("abcd"))
    app.wait_ready()
    app.source.commit(maps("ax"))
    assert app.wait_reason("PruneFailed", "pruning 3 of 4 objects is held")["status"] == "False"
    assert present(api) == "abcdx"
    assert app.inventory_names == {f"ConfigMap/{name}" for name in "abcdx"}
    shown(app, "kustos approve app", f"ConfigMap/{flux.namespace}/d", LIMIT)
    app.annotate({LIMIT: "3"})
    app.wait_ready()
    assert present(api) == "ax"


def test_an_approval_serves_only_its_exact_set_and_only_once(flux, api, kustos):
    app = flux.deploy(maps("abcd"), annotations={LIMIT: "1"})
    app.source.commit(maps("ab"))
    token = app.wait_reason("PruneFailed")["message"].partition("(set ")[2].partition(")")[0]
    app.source.commit(maps("a"))
    app.wait_reason("PruneFailed", "pruning 3 of")
    app.annotate({"kustos/approve-prune": token})
    eventually(lambda: "kustos/approve-prune" not in app.get()["metadata"]["annotations"])
    app.reconcile()
    assert present(api) == "abcd"

    kustos("approve", "app")
    assert present(api) == "a"
    app.source.commit(maps("abcd"))
    app.wait_ready()
    app.source.commit(maps("a"))
    app.wait_reason("PruneFailed", "pruning 3 of")
    assert present(api) == "abcd"


def test_the_flag_is_the_default_and_holds_a_finalization_across_a_restart(flux, api, kustos):
    controller = flux.start_controller("--prune-limit=1")
    flux.deploy(maps("xy"), name="generous", annotations={LIMIT: "100%"}).delete()
    app = flux.deploy(maps("ab"))
    app.delete(wait=False)
    app.wait_reason("PruneFailed", "the prune limit is 1")
    controller.restart()
    app.reconcile()
    assert present(api) == "ab"
    kustos("approve", "app")
    assert (present(api), api.find(KIND, "app")) == ("", None)


def test_additions_do_not_dilute_a_share_even_across_a_failure_and_a_restart(flux, api):
    controller = flux.start_controller()
    app = flux.deploy(maps("ab"), annotations={LIMIT: "50%"})
    app.source.commit(maps("uvwxyz"))
    app.wait_reason("PruneFailed", "pruning 2 of 2")
    app.source.commit({"broken.yaml": "a: ["})
    app.wait_reason("BuildFailed")
    controller.restart()
    app.source.commit(maps("uvwxyz"))
    app.wait_reason("PruneFailed", "pruning 2 of 2")
    assert present(api) == "abuvwxyz"


def test_a_prune_does_not_slip_through_in_parts(flux, api, kustos):
    api.create(service_account("tenant"))
    grant(api, ["*"])
    app = flux.deploy(maps("abcde"), annotations={LIMIT: "2"}, serviceAccountName="tenant")
    grant(api, ["*"], names="abc")
    app.source.commit(maps("a"))
    app.wait_reason("PruneFailed", "2 more could not be read")
    assert present(api) == "abcde"

    grant(api, ["get"], role="reader")
    eventually(lambda: app.reconcile() and "pruning 4 of 5" in app.condition()["message"])
    assert "approved, but" in kustos.error("approve", "app")
    assert app.inventory_names == {f"ConfigMap/{name}" for name in "ade"}
    assert present(api) == "ade"


def test_what_would_not_be_deleted_does_not_count(flux, api):
    kept = config_map("k", annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})
    lingering = config_map("l", finalizers=["example.com/slow"])
    app = flux.deploy({**maps("abc"), "more.yaml": [kept, lingering]}, annotations={LIMIT: "1"})
    api.delete("ConfigMap", "c")
    api.delete("ConfigMap", "l")
    app.source.commit(maps("a"))
    app.wait_ready()
    assert present(api) == "akl"
