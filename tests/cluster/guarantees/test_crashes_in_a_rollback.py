"""A controller that is killed after any write of a rollback ends where one that lives does."""

import json

import pytest

from tests.cluster.extensions.helpers import CHECKED, ON_FAILURE, maps
from tests.support.waiting import eventually

# A request that the proxy holds back keeps a worker.
FLAGS = ["--concurrent=100"]


def log_of(status):
    return json.loads(status["history"][0]["metadata"]["kustos/changes"])["entries"]


class Release:
    """In a namespace of its own: a good release, and then one that edits, adds and prunes."""

    def __init__(self, flux, name, by_hand):
        self.api, self.namespace, self.by_hand = flux.api, flux.new_namespace(name), by_hand
        source = flux.source(maps("ab", "good"), namespace=self.namespace)
        self.good = source.revision
        self.app = flux.kustomization(source, namespace=self.namespace, annotations=ON_FAILURE, **CHECKED)

    def prepare(self):
        self.kept = log_of(self.app.wait_ready()["status"])[0]["kept"]
        if self.by_hand:
            self.app.source.commit(maps("ac", "regretted"))
            self.app.wait_ready()

    def go_back(self):
        if self.by_hand:
            self.app.annotate({"kustos/pin": self.kept})
        else:
            self.app.source.commit(maps("ac", "bad"))

    def settled(self):
        status = self.app.status
        reasons = {each["type"]: each["reason"] for each in status["conditions"]}
        wanted = "ReconciliationSucceeded" if self.by_hand else "RolledBack"
        return reasons["Ready"] == wanted and status["lastAppliedRevision"] == self.good

    def objects(self):
        return {each["metadata"]["name"]: each["data"]["key"] for each in self.api.list("ConfigMap", self.namespace)}

    def untracked(self):
        return {f"ConfigMap/{name}" for name in self.objects()} - self.app.inventory_names


@pytest.mark.parametrize("by_hand", [True, False], ids=["pin", "automatic"])
def test_a_kill_after_each_write(flux, proxy, by_hand):
    """Copy N is cut off after its Nth write. One kill then serves them all."""
    controller, clean = flux.controller, Release(flux, "clean", by_hand)
    clean.prepare()
    before = len(proxy.seen(namespace=clean.namespace, mutates=True))
    clean.go_back()
    eventually(clean.settled, what="the clean rollback")
    writes = len(proxy.seen(namespace=clean.namespace, mutates=True)) - before
    assert writes >= 5

    copies = [Release(flux, str(number), by_hand) for number in range(1, writes + 1)]
    for copy in copies:
        copy.prepare()
    cuts = [proxy.cut_after(number, namespace=copy.namespace) for number, copy in enumerate(copies, 1)]
    for copy in copies:
        copy.go_back()
    for cut, copy in zip(cuts, copies, strict=True):
        eventually(lambda cut=cut, copy=copy: cut.done or copy.settled(), what=f"the cut in {copy.namespace}")
    controller.kill()
    assert cuts[0].done
    for cut in cuts:
        cut.lift()
    assert not any(copy.untracked() for copy in copies)

    controller.start()
    for copy in (clean, *copies):
        eventually(copy.settled, what=f"the rollback in {copy.namespace}")
        assert copy.objects() == {"a": "good", "b": "good"}
        assert copy.app.inventory_names == {"ConfigMap/a", "ConfigMap/b"}
        assert [each.get("via") for each in log_of(copy.app.status)] == ["pin" if by_hand else "rollback", None, None]
        # The bad release was applied once, and never again.
        assert len(proxy.seen(namespace=copy.namespace, name="c", verb="patch", mutates=True, status=201)) == 1
