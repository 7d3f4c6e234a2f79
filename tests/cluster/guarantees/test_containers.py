"""A Namespace or CRD is kept while it has others' objects."""

import pytest

from kustos.localcluster.crds import schemaless_crd
from tests.cluster.guarantees.helpers import config_maps, custom, flags
from tests.support.kustomization import KIND
from tests.support.manifests import config_map, namespace
from tests.support.waiting import eventually


def is_going(api, kind, name):
    obj = api.find(kind, name)
    return obj is None or "deletionTimestamp" in obj["metadata"]


@pytest.mark.parametrize("kind", ["Namespace", "CustomResourceDefinition"])
def test_it_is_kept_while_another_has_objects_in_it(flux, api, kind):
    group, inner = f"{flux.namespace}.example.com", flux.unique("inner")
    container, content = {
        "Namespace": (namespace(inner), config_map("x", namespace=inner)),
        "CustomResourceDefinition": (
            schemaless_crd("Widget", group),
            custom(group, "Widget", "x", namespace=flux.namespace),
        ),
    }[kind]
    name = container["metadata"]["name"]
    infra_files, holder_files = ({"a.yaml": config_map(each, namespace=flux.namespace)} for each in "ab")
    infra = flux.deploy(infra_files | {"c.yaml": container}, name="infra", targetNamespace=None)
    holder = flux.deploy(holder_files | {"x.yaml": content}, name="holder", targetNamespace=None)
    infra.source.commit(infra_files)
    infra.wait_ready()
    assert not is_going(api, kind, name)
    assert infra.wait_event(f"{flux.namespace}/holder")["type"] == "Warning"
    assert f"{kind}/{name}" in infra.inventory_names

    holder.source.commit(holder_files)
    eventually(lambda: is_going(api, kind, name))


def test_a_deleted_kustomization_waits_for_the_holder(flux, api):
    inner = flux.unique("inner")
    infra = flux.deploy(
        {"n.yaml": namespace(inner)} | {"a.yaml": config_map("a", namespace=flux.namespace)},
        name="infra",
        targetNamespace=None,
    )
    holder = flux.deploy(config_maps("x"), name="holder", targetNamespace=inner)
    infra.delete(wait=False)
    api.wait_gone("ConfigMap", "a")
    infra.wait(lambda obj: len(obj["status"]["inventory"]["entries"]) == 1)
    assert not is_going(api, "Namespace", inner)
    holder.delete()
    api.wait_gone(KIND, "infra")
    assert is_going(api, "Namespace", inner)


def test_the_controllers_own_namespace_is_never_pruned(flux, api):
    home = flux.new_namespace("home")
    flux.start_controller(*flags(), env={"RUNTIME_NAMESPACE": home})
    rest = {"a.yaml": config_map("a", namespace=flux.namespace)}
    app = flux.deploy(rest | {"n.yaml": namespace(home)}, targetNamespace=None)
    app.source.commit(rest)
    app.wait_ready()
    assert not is_going(api, "Namespace", home)
    app.source.update({"n.yaml": namespace(home)})
    app.wait_ready()
    app.delete()
    assert not is_going(api, "Namespace", home)
