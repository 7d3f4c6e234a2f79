"""A whole apply and prune as a dry-run, for plan mode and `kustos diff`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kustos.api.meta import Key
from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND
from kustos.apply.batch import for_each
from kustos.apply.order import sort_key, stages_of
from kustos.apply.prune import Candidate, Pruner
from kustos.apply.step import Action, ApplyOptions, Step
from kustos.apply.validate import Inspection, Invalid, inspect
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, NoSuchKind


@dataclass
class Plan:
    # In the order of applying. `merged` is None where the server cannot be asked yet, and for a recreation.
    changes: list[Inspection] = field(default_factory=list)
    prunes: list[Candidate] = field(default_factory=list)
    # A line for each object that the server would refuse. Not masked.
    errors: list[str] = field(default_factory=list)
    wanted_ids: set[str] = field(default_factory=set)


async def plan(
    client: TenantClient,
    objects: Sequence[DesiredObject],
    options: ApplyOptions,
    *,
    owner: Key,
    prunable: Mapping[str, str],
) -> Plan:
    """`prunable` is the inventory (ids and versions), or empty where pruning is off."""
    result = Plan()
    new_namespaces: set[str] = set()
    # Whether each version of a kind that the plan itself defines is namespaced.
    new_kinds: dict[tuple[str, str, str], bool] = {}

    async def inspect_one(desired: DesiredObject) -> None:
        ref = desired.ref
        try:
            inspection = await inspect(client, desired, options)
        except Invalid as error:
            cause, kind = error.__cause__, (*ref.group_kind, desired.version)
            if not new_kinds.get(kind, True):
                ref = ref._replace(namespace="")
            lacks_kind = isinstance(cause, NoSuchKind) and kind in new_kinds
            lacks_namespace = isinstance(cause, ApiError) and cause.object_missing and cause.subject in new_namespaces
            if not (lacks_kind or lacks_namespace):
                result.errors.append(str(error))
                result.wanted_ids |= {ref.id, ref._replace(namespace="").id}
                return
            inspection = Inspection(Step(desired, ref, Action.CREATED))
        result.wanted_ids.add(inspection.step.ref.id)
        if inspection.step.action.mutates:
            changes.append(inspection)

    for stage in stages_of(objects, options.custom_stage_kinds):
        changes: list[Inspection] = []
        await for_each(stage.objects, inspect_one, options.concurrency)
        result.changes += sorted(changes, key=lambda each: sort_key(each.step.ref))
        for step, _, _ in changes:
            if step.ref.group_kind == NAMESPACE_KIND:
                new_namespaces.add(step.ref.name)
            elif step.ref.group_kind == CRD_KIND:
                spec = step.desired.decode()["spec"]
                for version in spec["versions"]:
                    new_kinds[spec["group"], spec["names"]["kind"], version["name"]] = spec["scope"] == "Namespaced"

    pruner = Pruner(client, owner, options.concurrency)
    stale = {entry_id: version for entry_id, version in prunable.items() if entry_id not in result.wanted_ids}
    result.prunes = await pruner.examine(stale, result.wanted_ids)
    result.errors = sorted([*result.errors, *(message for message, _ in pruner.result.failures.values())])
    return result
