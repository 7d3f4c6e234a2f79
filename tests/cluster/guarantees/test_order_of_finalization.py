"""Kustomizations that are deleted together go in reverse order of their dependencies."""

import pytest

from tests.cluster.guarantees.helpers import child, config_maps
from tests.support.kustomization import KIND
from tests.support.waiting import eventually


class TestOrderOfFinalization:
    CHAIN = ("a", "b", "c")

    def chain(self, flux, source):
        """Each depends on the one before."""
        return [
            flux.manifest(source, name=name, path=name, dependsOn=[{"name": each} for each in self.CHAIN[:index][-1:]])
            for index, name in enumerate(self.CHAIN)
        ]

    @pytest.mark.parametrize("by", ["hand", "a parent"])
    def test_dependants_go_first(self, flux, api, proxy, by):
        source = flux.source()
        files = {path: obj for name in self.CHAIN for path, obj in config_maps(name, folder=name).items()}
        source.commit(files | {"fleet/all.yaml": self.chain(flux, source)})
        parent = flux.kustomization(source, name="parent", path="fleet")
        last = child(api, "c", source)
        last.wait_ready()
        if by == "hand":
            for name in self.CHAIN:
                api.delete(KIND, name)
        else:
            parent.delete()
        eventually(lambda: api.names(KIND) <= {"parent"})
        assert [each.name for each in proxy.seen(verb="delete", plural="configmaps")] == ["c", "b", "a"]

    def test_a_living_dependant_and_a_cycle_hold_nothing_back(self, flux, api):
        a = flux.deploy(config_maps("a"), name="a")
        flux.deploy(config_maps("b"), name="b", dependsOn=[{"name": "a"}])
        one, two = flux.deploy(config_maps("one"), name="one"), flux.deploy(config_maps("two"), name="two")
        one.patch(dependsOn=[{"name": "two"}])
        two.patch(dependsOn=[{"name": "one"}])
        for each in (a, one, two):
            each.delete(wait=False)
        eventually(lambda: api.names(KIND) == api.names("ConfigMap") == {"b"})
