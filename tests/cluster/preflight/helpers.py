import os

from prometheus_client.parser import text_string_to_metric_families

from kustos.api.meta import timestamp
from kustos.api.refs import ObjectRef
from tests.support.controller import OTHER_PROGRAM
from tests.support.kustomization import KIND

PEER = os.environ.get("KUSTOS_TEST_PEER_CONTROLLER") or OTHER_PROGRAM
DEPLOYMENT = MANAGER = "kustomize-controller"


def findings(report, name="app"):
    """The findings of one Kustomization but for its notes, as (category, effect, the object's name)."""
    (result,) = (each for each in report["kustomizations"] if each["name"] == name)
    return {
        (each["category"], each.get("effect"), each.get("object", {}).get("name"))
        for each in result["findings"]
        if each["category"] != "note"
    }


def metric(controller, name):
    families = text_string_to_metric_families(controller.metrics())
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def as_if_applied(api, name, revision, objects=()):
    """Leaves a Kustomization and these objects as upstream leaves them when it has applied a revision."""
    owner = {"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": api.namespace}
    applied = [api.apply(obj | {"metadata": obj["metadata"] | {"labels": owner}}, manager=MANAGER) for obj in objects]
    generation = api.get(KIND, name)["metadata"]["generation"]
    ready = {"type": "Ready", "status": "True", "reason": "ReconciliationSucceeded", "message": "Applied"}
    status = {
        "conditions": [ready | {"observedGeneration": generation, "lastTransitionTime": timestamp()}],
        "observedGeneration": generation,
        "lastAppliedRevision": revision,
        "lastAttemptedRevision": revision,
        "inventory": {"entries": [{"id": ObjectRef.of(obj).id, "v": "v1"} for obj in applied]},
    }
    api.set_status(KIND, name, status)


def set_ready(api, name, status, reason):
    """Leaves a Kustomization that upstream has applied as the beginning of a later reconciliation leaves it."""
    before = api.get(KIND, name)["status"]
    (ready,) = before["conditions"]
    entry = {
        "digest": "sha256:0",
        "firstReconciled": ready["lastTransitionTime"],
        "lastReconciled": ready["lastTransitionTime"],
        "lastReconciledDuration": "0s",
        "lastReconciledStatus": ready["reason"],
        "totalReconciliations": 1,
    }
    api.set_status(KIND, name, {"conditions": [ready | {"status": status, "reason": reason}], "history": [entry]})
