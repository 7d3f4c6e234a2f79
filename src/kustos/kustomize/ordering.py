"""The order of the output."""

from collections.abc import Iterable

from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import KindOrder, SortOptions
from kustos.kustomize.resource import Resource

_FIRST = """Namespace ResourceQuota StorageClass CustomResourceDefinition ServiceAccount PodSecurityPolicy Role
ClusterRole RoleBinding ClusterRoleBinding ConfigMap Secret Endpoints Service LimitRange PriorityClass
PersistentVolume PersistentVolumeClaim Deployment StatefulSet CronJob PodDisruptionBudget"""
_LAST = "MutatingWebhookConfiguration ValidatingWebhookConfiguration"


def _ranks(order: KindOrder) -> dict[str, int]:
    first = {kind: rank for rank, kind in enumerate(order.order_first, -len(order.order_first))}
    return first | {kind: rank for rank, kind in enumerate(order.order_last, 1)}


_DEFAULT_RANKS = _ranks(KindOrder(_FIRST.split(), _LAST.split()))


def kind_order(group: str, version: str, kind: str, ranks: dict[str, int] = _DEFAULT_RANKS) -> tuple[int, str]:
    """Returns a kind's sort key. The tildes put an empty part after any name."""
    return ranks.get(kind, 0), f"{group or '~G'}_{version or '~V'}_{kind or '~K'}"


def in_order(resources: Iterable[Resource], options: SortOptions) -> list[Resource]:
    if options.order not in ("fifo", "legacy"):
        raise BuildError("sortOptions.order must be fifo or legacy")
    if options.order == "fifo":
        if options.legacy_sort_options is not None:
            raise BuildError("sortOptions.legacySortOptions needs the order legacy")
        return list(resources)
    ranks = _DEFAULT_RANKS if options.legacy_sort_options is None else _ranks(options.legacy_sort_options)

    def key(resource: Resource) -> tuple[int, str, str]:
        group, version, kind = resource.gvk
        rank, type_name = kind_order(group, version, kind, ranks)
        if rank and kind == "Namespace" and not group:
            type_name = ""  # Kubernetes' own comes before other groups' kinds of that name
        return rank, type_name, f"{resource.namespace or '~X'}|{resource.name or '~N'}"

    return sorted(resources, key=key)
