"""The order of applying: stages, and within a stage a fixed rank of kinds. Deletion reverses the rank."""

from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from typing import NamedTuple, TypeVar

from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef

T = TypeVar("T")

_FIRST = """
    CustomResourceDefinition Namespace ClusterRole ClusterClass RuntimeClass PriorityClass StorageClass
    VolumeSnapshotClass IngressClass GatewayClass ClusterRoleBinding ResourceQuota ServiceAccount Role RoleBinding
    ConfigMap Secret Service LimitRange Deployment StatefulSet CronJob PodDisruptionBudget
"""
_RANKS = {kind: -1 - index for index, kind in enumerate(reversed(_FIRST.split()))} | {
    "MutatingWebhookConfiguration": 1,
    "ValidatingWebhookConfiguration": 2,
}
_DEFINITIONS = {CRD_KIND, NAMESPACE_KIND, ("rbac.authorization.k8s.io", "ClusterRole")}


class Stage(NamedTuple):
    objects: list[DesiredObject]
    # Later stages need these objects to be ready.
    awaited: bool


def sort_key(ref: ObjectRef) -> tuple[int, str, str, str, str]:
    return _RANKS.get(ref.kind, 0), ref.group, ref.kind, ref.namespace, ref.name


def stages_of(objects: Iterable[DesiredObject], custom_kinds: Collection[tuple[str, str]] = ()) -> list[Stage]:
    definitions, classes, custom, rest = stages = [Stage([], awaited) for awaited in (True, True, False, False)]
    for each in sorted(objects, key=lambda each: sort_key(each.ref)):
        if each.ref.group_kind in _DEFINITIONS:
            definitions.objects.append(each)
        elif each.ref.kind.endswith("Class"):
            classes.objects.append(each)
        else:
            (custom if each.ref.group_kind in custom_kinds else rest).objects.append(each)
    return [stage for stage in stages if stage.objects]


def by_kind(items: Iterable[T], ref_of: Callable[[T], ObjectRef], *, reverse: bool = False) -> list[list[T]]:
    """Batches that go one after another. Within one, order does not matter."""
    ordered = sorted(items, key=lambda item: sort_key(ref_of(item)), reverse=reverse)
    return [list(batch) for _, batch in groupby(ordered, key=lambda item: ref_of(item).group_kind)]
