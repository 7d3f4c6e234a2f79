"""A long message keeps its cause."""

from tests.cluster.guarantees.helpers import config_maps
from tests.support.manifests import config_map


def test_a_huge_value_hides_neither_the_object_nor_the_cause(flux):
    app = flux.kustomization(flux.source({"a.yaml": config_map("a", labels={"big": "x" * 40_000})}))
    message = app.wait_reason("ReconciliationFailed")["message"]
    assert message.startswith(f"ConfigMap/{flux.namespace}/a dry-run failed")
    assert "must be no more than 63" in message
    assert len(message) <= 32_768


def test_many_failures_in_wide_characters_are_cut(flux):
    objects = [config_map(f"c{number}", {"é" * 500: "x"}) for number in range(40)]
    app = flux.kustomization(flux.source({"a.yaml": objects}))
    message = app.wait_reason("ReconciliationFailed")["message"]
    assert "dry-run failed" in message[:100]
    assert len(message.encode()) <= 32_768


def test_a_broken_connection_is_named(flux, proxy):
    proxy.lose_reply(plural="configmaps", name="a")
    app = flux.kustomization(flux.source(config_maps("a")))
    message = app.wait_reason("ReconciliationFailed")["message"]
    assert "/configmaps/a" in message
    assert not message.endswith((":", " "))
