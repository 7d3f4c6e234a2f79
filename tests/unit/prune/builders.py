"""Values for the tests of the prune decision, in which the Kustomization `team/app` prunes."""

import msgspec

from kustos.api.clock import Clock
from kustos.api.kustomization import Kustomization, Snapshot
from kustos.api.meta import Key
from kustos.api.names import FINALIZER, OWNER_NAME, OWNER_NAMESPACE
from kustos.api.prune_record import Position
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.cache.kustomizations import KustomizationCache
from kustos.prune.facts import Candidate, Other, PruneFacts

ME = Key("team", "app")
OTHER = Other(Key("team", "other"))
THIRD = Other(Key("team", "third"))


def ref(name, namespace="team", kind="ConfigMap", group=""):
    return ObjectRef(namespace, name, group, kind)


def candidate(of, owner=ME, **fields):
    """`of` is a reference, or the name of a ConfigMap."""
    of = ref(of) if isinstance(of, str) else of
    return Candidate(of, owner, entry=of.id, uid=f"uid of {of.name}", **fields)


def namespace(name, **fields):
    return candidate(ObjectRef("", name, *NAMESPACE_KIND), container=name, **fields)


def crd(group, kind):
    return candidate(ObjectRef("", f"{kind.lower()}s.{group}", *CRD_KIND), container=(group, kind))


def facts(*candidates, **fields):
    return PruneFacts(ME, candidates, **fields)


def commit(number):
    return Position(f"revision {number}", f"digest {number}", number)


def kustomization(name, *, has=(), record=None, parent=None, deleted=False, annotations=None, ready=None, **spec):
    """`name` may be `namespace/name`. `has` is the inventory, and `ready` the fields of that condition."""
    home, _, name = name.rpartition("/")
    metadata = {"name": name, "namespace": home or "team", "uid": name, "generation": 2, "resourceVersion": "1"}
    metadata |= {"finalizers": [FINALIZER], "annotations": annotations or {}}
    if parent:
        metadata["labels"] = {OWNER_NAMESPACE: "team", OWNER_NAME: parent}
    if deleted:
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    status = {"inventory": {"entries": [{"id": getattr(each, "id", each), "v": "v1"} for each in has]}}
    if record:
        status["history"] = [Snapshot("", "", "", "", "", 1, record.as_metadata())]
    if ready:
        status["conditions"] = [{"type": "Ready", "status": "False", "message": "", "lastTransitionTime": "", **ready}]
    spec = {"interval": "1h", "prune": True, "sourceRef": {"kind": "GitRepository", "name": "repo"}, **spec}
    encoded = msgspec.json.encode({"metadata": metadata, "spec": spec, "status": status})
    return msgspec.json.decode(encoded, type=Kustomization)


def cache_of(*kustomizations):
    cache = KustomizationCache(Clock())
    for each in kustomizations:
        cache.store.from_watch(each.key, msgspec.json.encode(each))
    return cache
