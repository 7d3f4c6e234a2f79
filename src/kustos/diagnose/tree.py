"""A Kustomization's objects, and those of the Kustomizations among them."""

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diagnose.objects import KUSTOMIZATION_KIND, ObjectRow, inventory_of, observe
from kustos.diagnose.pods import PodRow, pods_by_workload
from kustos.diagnose.reader import Reader
from kustos.diagnose.summary import summarize


class Node(ObjectRow, frozen=True, omit_defaults=True):
    objects: list["Node"] = msgspec.field(default_factory=list)
    pods: list[PodRow] = msgspec.field(default_factory=list)


async def tree_of(reader: Reader, ks: Kustomization, seen: set[Key] | None = None) -> Node:
    """Returns the tree of a Kustomization's objects.

    Each Kustomization is opened once: the one that bootstraps a cluster applies itself.
    """
    seen = seen or set()
    seen.add(ks.key)
    children = []
    objects = await observe(reader, ks, inventory_of(ks))
    pods = await pods_by_workload(reader, ks, objects)
    for observed in objects:
        ref = observed.ref
        readable = observed.healthy or observed.obj is not None
        nested = ref.group_kind == KUSTOMIZATION_KIND and ks.spec.kube_config is None and readable
        if nested and ref.key not in seen and (child := await reader.kustomization(ref.key)):
            children.append(await tree_of(reader, child, seen))
        else:
            children.append(Node(**msgspec.structs.asdict(ObjectRow.of(observed)), pods=pods.get(ref, [])))
    summary = summarize(ks)
    return Node(*KUSTOMIZATION_KIND, *ks.key, summary.phase, summary.message, children)
