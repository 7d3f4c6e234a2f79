"""Applies one state of a cluster to the sandbox, and collects the server's verdict on each object.

Flux retries, so an object is refused only if it would still be once everything else is in place. Objects therefore go
in waves: first what others are judged by, such as policies, CRDs and roles, and then the rest. Within a wave, they
keep the order of their Kustomizations.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from kustos.api.meta import split_api_version
from kustos.api.objects import DesiredObject, Mark
from kustos.api.refs import CRD_KIND, NAMESPACE_KIND, RBAC_GROUP, ObjectRef
from kustos.apply.batch import for_each
from kustos.apply.change import Action, ApplyOptions
from kustos.apply.dry_run import DryRun, Invalid, dry_run
from kustos.charts.install import Role
from kustos.check.exported import EXPORTED_FIELDS, judge_exported
from kustos.check.fields import UNDECLARED, Objection, objections, trail_of, value_at
from kustos.check.items import Item
from kustos.check.kinds import judge_unserved
from kustos.check.pods import judge_pod
from kustos.check.sandbox import ADMISSION_GROUP, Sandbox
from kustos.check.surroundings import Surroundings
from kustos.check.verdict import Outcome, Verdict, judge
from kustos.kube.errors import ApiError, has_code
from kustos.render.normalize import normalize

CONCURRENCY = 8
_MOST_UNKNOWN_FIELDS = 20
# What the dry-run adds to a refusal, to say why `force` does not help.
_NOT_FORCED = re.compile(r"; (?:it is not recreated|[^;]* is recreated only when).*$")


def is_groundwork(ref: ObjectRef) -> bool:
    """Whether the server judges other objects by this one."""
    is_policy = ref.group == ADMISSION_GROUP and "AdmissionPolicy" in ref.kind
    return is_policy or ref.group == RBAC_GROUP or ref.group_kind in (CRD_KIND, NAMESPACE_KIND, ("", "LimitRange"))


class Rehearsal:
    """With `keep`, every object is stored, so that the next rehearsal on this sandbox is an update."""

    def __init__(self, sandbox: Sandbox, surroundings: Surroundings, *, keep: bool) -> None:
        self._sandbox = sandbox
        self._discovery = sandbox.cluster.discovery
        self._surroundings = surroundings
        self._keep = keep
        self._verdicts: dict[Item, list[Verdict]] = {}
        self._unknown_fields: defaultdict[Item, list[Verdict]] = defaultdict(list)
        # Those that lack a kind, a namespace or a right, which a later object may bring.
        self._waiting: set[Item] = set()
        self._written: set[tuple[str, str]] = set()

    async def run(self, items: Sequence[Item]) -> dict[Item, list[Verdict]]:
        groundwork, node_ports, rest, repeated = _waves(items)
        for wave in groundwork:
            await self._lay(wave)
        for name in {item.ref.namespace for item in items} - {""}:
            await self._sandbox.ensure_namespace(name)
        while True:
            await self._settle()
            waiting = [item for item in items if item in self._waiting]
            await self._lay(waiting)
            if len(self._waiting) == len(waiting):
                break
        # The first to ask for a node port gets it.
        await for_each(node_ports, lambda item: self._attempt(item, store=True), 1)
        await for_each(rest, lambda item: self._attempt(item, store=self._keep), CONCURRENCY)
        await for_each(repeated, lambda item: self._attempt(item, store=False), CONCURRENCY)
        return {item: self._final(item) for item in items}

    def _final(self, item: Item) -> list[Verdict]:
        # Helm passes over a chart's unknown fields, unless it applies on the server's side.
        outcome = Outcome.WARNING if item.release else Outcome.FINDING
        verdicts = [each._replace(outcome=outcome) for each in self._unknown_fields[item]] + self._verdicts[item]
        return verdicts + list(judge_exported(item))

    async def _lay(self, wave: Sequence[Item]) -> None:
        await for_each(wave, lambda item: self._attempt(item, store=True), CONCURRENCY)
        await self._settle()

    async def _settle(self) -> None:
        await self._sandbox.settle(self._written)
        self._written.clear()

    async def _attempt(self, item: Item, *, store: bool) -> None:
        self._waiting.discard(item)
        self._verdicts[item] = await self._judge(item, store)

    async def _judge(self, item: Item, store: bool) -> list[Verdict]:
        if item.is_ignored:
            return [Verdict(Outcome.UNCHECKED, "ignored", "it is marked to be ignored, and is never applied")]
        if any(trail in item.unknowns.places for trail in (("apiVersion",), ("kind",), ("metadata", "namespace"))):
            return [Verdict(Outcome.UNCHECKED, "unknown-value", "only the cluster knows its kind or namespace")]
        if not self._discovery.known(*item.ref.group_kind, item.rendered.version):
            self._waiting.add(item)
            return [judge_unserved(item.rendered, self._discovery, self._surroundings.custom_kinds)]
        try:
            result = await self._dry_run(item)
        except Invalid as error:
            return self._refused(item, error)
        except ValueError as error:
            path = str(error).partition(":")[0]
            return [judge(Objection(str(error), trail_of(path, item.body)), item.unknowns)]
        change = result.change
        verdicts = await judge_pod(self._sandbox.cluster, change.ref, result.merged) if result.merged else []
        if change.action is Action.RECREATED:
            return [Verdict(Outcome.EFFECT, "recreate", "an immutable field changes, so `force` deletes it first")]
        if store and change.action.mutates and item.role is not Role.HOOK:  # Helm makes each hook anew.
            try:
                await self._sandbox.store_as_flux(change.desired.decode())
            except ApiError as refusal:  # A dry-run takes no port and no address.
                return self._refused(item, Invalid(str(refusal), refusal))
            self._written.add(item.ref.group_kind)
        return verdicts

    async def _dry_run(self, item: Item) -> DryRun:
        """Dry-runs one object.

        The server stops at an unknown field. So each is noted and left out, to hear what else is wrong.
        """
        client = self._sandbox.cluster.tenant(self._surroundings.user_of(item))
        options = ApplyOptions(force=item.unit.kustomization.spec.force and not item.release, masker=item.masker)
        while True:
            try:
                return await dry_run(client, self._desired(item), options)
            except Invalid as error:
                found = objections(error.refusal, item.body) if isinstance(error.refusal, ApiError) else []
                unknown = [each for each in found if each.text.endswith(UNDECLARED) and each.trail]
                if not unknown or len(self._unknown_fields[item]) >= _MOST_UNKNOWN_FIELDS:
                    raise
                for each in unknown:
                    self._unknown_fields[item].append(judge(each, item.unknowns))
                    with contextlib.suppress(LookupError, TypeError):
                        del value_at(item.body, each.trail[:-1])[each.trail[-1]]

    def _desired(self, item: Item) -> DesiredObject:
        """Normalises an object for its dry-run. Raises ValueError for a value of the wrong type."""
        # The render has left this step out for a chart's object, and for one with values that it did not know.
        item.body, dropped = normalize(item.body)
        for name in EXPORTED_FIELDS:
            item.body["metadata"].pop(name, None)
        for path in dropped:
            objection = Objection(f"{path}: {UNDECLARED}", trail_of(path, item.rendered.decode()))
            self._unknown_fields[item].append(judge(objection, item.unknowns))
        desired = DesiredObject.of(item.body, item.rendered.ignored_paths)
        if item.release and item.release.recipe:
            skips = item.role is Role.CRD and item.release.recipe.release.spec.upgrade.crds != "CreateReplace"
            return msgspec.structs.replace(desired, marks=Mark.IF_NOT_PRESENT if skips else Mark.NONE)
        return desired

    def _refused(self, item: Item, error: Invalid) -> list[Verdict]:
        refusal = error.refusal
        if refusal is None:
            text = "it has no namespace: set metadata.namespace or spec.targetNamespace"
            # Whatever applies a bare entry folder may have a targetNamespace.
            outcome = Outcome.FINDING if item.unit.kustomization.metadata.name else Outcome.UNCHECKED
            return [Verdict(outcome, "no-namespace", text, ("metadata",))]
        # Nobody else writes here, so a conflict is due to the manifest.
        if refusal.transient and not has_code(refusal, 409):
            raise refusal
        if has_code(refusal, 403, 404) or "failed to configure" in str(refusal):
            self._waiting.add(item)
        found = objections(refusal, item.body) if isinstance(refusal, ApiError) else [Objection(str(refusal))]
        if item.release and any("duplicate entries for key" in each.text for each in found):
            text = f"helm accepts this unless it applies on the server's side: {found[0].text}"
            return [Verdict(Outcome.UNCHECKED, "helm-apply", text)]
        remark = "".join(_NOT_FORCED.findall(str(error)))
        return [judge(each._replace(text=each.text + remark), item.unknowns) for each in found]


def _waves(items: Sequence[Item]) -> tuple[list[list[Item]], list[Item], list[Item], list[Item]]:
    """Returns the waves of groundwork, the Services with node ports, the rest, and those that are listed twice."""
    policies = [item for item in items if item.ref.group == ADMISSION_GROUP and is_groundwork(item.ref)]
    parameter_kinds = {
        (split_api_version(str(kind.get("apiVersion")))[0], kind.get("kind"))
        for item in policies
        if isinstance(kind := value_at(item.body, ("spec", "paramKind")), dict)
    }
    first, definitions, roles, bindings, parameters, last = groundwork = [list[Item]() for _ in range(6)]
    node_ports, rest, repeated = list[Item](), list[Item](), list[Item]()
    seen = set()
    for item in items:
        ref = item.ref
        if ref in seen:
            wave = repeated
        elif ref.group == ADMISSION_GROUP and is_groundwork(ref):
            # A binding with parameters refuses everything until those are there.
            wave = last if value_at(item.body, ("spec", "paramRef")) else first
        elif ref.group_kind in (CRD_KIND, NAMESPACE_KIND):
            wave = definitions
        elif is_groundwork(ref):
            wave = bindings if ref.kind.endswith("Binding") else roles
        elif ref.group_kind in parameter_kinds:
            wave = parameters
        elif ref.group_kind == ("", "Service") and b'"nodePort"' in item.rendered.body:
            wave = node_ports
        else:
            wave = rest
        seen.add(ref)
        wave.append(item)
    return groundwork, node_ports, rest, repeated
