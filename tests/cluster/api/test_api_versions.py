"""The gate MigrateAPIVersion."""

from kustos.localcluster.crds import schemaless_crd
from tests.support.manifests import manifest


def test_a_migration_of_managed_fields_has_its_change_event(flux, api):
    group = f"{flux.namespace}.example.com"
    crd = schemaless_crd("Lamp", group)
    versions = crd["spec"]["versions"]
    versions.append(versions[0] | {"name": "v2", "storage": False})
    api.install_crd(crd)
    flux.start_controller("--feature-gates=MigrateAPIVersion=true")

    app = flux.deploy({"a.yaml": manifest(f"{group}/v1", "Lamp", "desk", {"spec": {"watts": 9}})})
    app.source.commit({"a.yaml": manifest(f"{group}/v2", "Lamp", "desk", {"spec": {"watts": 9}})})
    app.wait_ready()
    app.wait_event(f"Lamp/{flux.namespace}/desk configured")
    managers = api.get(f"Lamp.{group}", "desk")["metadata"]["managedFields"]
    assert [each["apiVersion"] for each in managers] == [f"{group}/v2"]
