"""A whole apply as a dry-run, for plan mode and `kustos diff`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from kustos.api.clock import Clock
from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, ObjectRef
from kustos.apply.batch import for_each
from kustos.apply.change import Action, ApplyOptions, Change
from kustos.apply.dry_run import DryRun, Invalid, dry_run
from kustos.apply.order import sort_key, stages_of
from kustos.apply.slow_time import LONGEST_REFUSALS, SlowTime
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError, NoSuchKind


@dataclass(frozen=True)
class Plan:
    # In the order of applying. `merged` is None where the server cannot be asked yet, and for a recreation.
    changes: Sequence[DryRun]
    # A line for each object that the server would refuse. Not masked.
    errors: Sequence[str]
    # The API version of every object that the source lists, as the prune decision needs them.
    listed: Mapping[ObjectRef, str]


async def plan(
    client: TenantClient,
    objects: Sequence[DesiredObject],
    options: ApplyOptions,
    on_result: Callable[[ObjectRef, DryRun | Invalid], None] = lambda _ref, _result: None,
) -> Plan:
    """Dry-runs all stages. An object whose Namespace or CRD the plan itself creates counts as created.

    `on_result` is told of every object, also of the unchanged ones, which the plan does not keep.
    """
    changes: list[DryRun] = []
    errors: list[str] = []
    listed: dict[ObjectRef, str] = {}
    new_namespaces: set[str] = set()
    # Whether each version of a kind that the plan itself defines is namespaced.
    new_kinds: dict[tuple[str, str, str], bool] = {}
    dry_runs = _DryRuns(client, options)

    async def check(desired: DesiredObject) -> None:
        ref = desired.ref
        try:
            result = await dry_runs.of(desired)
        except Invalid as error:
            refusal, kind = error.refusal, (*ref.group_kind, desired.version)
            if not new_kinds.get(kind, True):
                ref = ref._replace(namespace="")
            lacks_kind = isinstance(refusal, NoSuchKind) and kind in new_kinds
            missing = refusal.subject if isinstance(refusal, ApiError) and refusal.object_missing else None
            if not (lacks_kind or missing in new_namespaces):
                errors.append(str(error))
                listed[ref] = desired.version
                on_result(ref, error)
                return
            result = DryRun(Change(desired, ref, Action.CREATED))
        listed[result.change.ref] = desired.version
        on_result(result.change.ref, result)
        if result.change.action.mutates:
            of_stage.append(result)

    for stage in stages_of(objects, options.custom_stage_kinds):
        of_stage: list[DryRun] = []
        await for_each(stage.objects, check, options.concurrency)
        changes += sorted(of_stage, key=lambda each: sort_key(each.change.ref))
        for change, _, _ in of_stage:
            if change.ref.group_kind == NAMESPACE_KIND:
                new_namespaces.add(change.ref.name)
            elif change.ref.group_kind == CRD_KIND:
                spec = change.desired.decode()["spec"]
                for version in spec["versions"]:
                    new_kinds[spec["group"], spec["names"]["kind"], version["name"]] = spec["scope"] == "Namespaced"
    return Plan(changes, sorted(errors), listed)


class _DryRuns:
    """Dry-runs objects, but stops asking about a kind in a namespace once a dead webhook has refused it a few times."""

    def __init__(self, client: TenantClient, options: ApplyOptions) -> None:
        self._client = client
        self._options = options
        self._now = Clock().monotonic
        self._waited: defaultdict[ObjectRef, SlowTime] = defaultdict(SlowTime)
        self._outages: dict[ObjectRef, KubeError | None] = {}

    async def of(self, desired: DesiredObject) -> DryRun:
        alike, started = desired.ref._replace(name=""), self._now()
        if self._waited[alike].seconds >= LONGEST_REFUSALS:
            raise Invalid(f"{desired.ref} was not checked, since the server is slow to refuse", self._outages[alike])
        try:
            return await dry_run(self._client, desired, self._options)
        except Invalid as error:
            if error.inconclusive:
                self._waited[alike].add(started, self._now())
                self._outages[alike] = error.refusal
            raise
