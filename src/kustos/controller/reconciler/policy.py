"""Turns a Kustomization's spec and annotations into a Policy. This is the only place that lists the extensions."""

from dataclasses import dataclass

from msgspec import Struct

from kustos.api.change_log import change_log
from kustos.api.extensions import PROTECT, DriftMode, Extensions, confined_to
from kustos.api.kustomization import Kustomization
from kustos.api.names import DRIFTED, PINNED, PLANNED
from kustos.controller.extensions.depends_on import ObjectGate
from kustos.controller.extensions.drift_report import DriftReporter
from kustos.controller.extensions.drift_watch import DriftWatcher
from kustos.controller.extensions.keep_revisions import Keeper
from kustos.controller.extensions.limit_to_namespace import Confine
from kustos.controller.extensions.pin import Pin
from kustos.controller.extensions.rollback import WayBack, reject_on_failure
from kustos.controller.extensions.wait_for import RequireKinds
from kustos.controller.extensions.windows import WindowGate, spend_exemption
from kustos.controller.inputs.clusters import Clusters
from kustos.controller.inputs.kept_revisions import KeptRevisions
from kustos.controller.phases.dependencies import DependencyGate
from kustos.controller.phases.health import HealthSelector
from kustos.controller.phases.kept import KeptPhase
from kustos.controller.phases.render import RenderPhase
from kustos.controller.phases.source import SourcePhase
from kustos.controller.settings import Settings
from kustos.controller.slots import DriftHandler, Fallback, Gate, Observer, OutcomeSink, Override, Transform
from kustos.controller.waiting.health_waiter import Waiters
from kustos.health import HealthRules
from kustos.kube.client import Client


class Policy(Struct, frozen=True):
    """How one Kustomization is reconciled. Upstream's own features use the same slots as the extensions."""

    gates: tuple[Gate, ...]
    transforms: tuple[Transform, ...]
    drift: DriftHandler
    health_rules: HealthRules
    health_selectors: tuple[HealthSelector, ...]
    override: Override | None
    fallback: Fallback | None
    observers: tuple[Observer, ...]
    sinks: tuple[OutcomeSink, ...]
    # For how many of the change log's entries the files stay stored.
    revisions_to_keep: int


@dataclass(frozen=True)
class Policies:
    client: Client
    clusters: Clusters
    waiters: Waiters
    dependencies: DependencyGate
    drift_watcher: DriftWatcher
    drift_reporter: DriftReporter
    source: SourcePhase
    render: RenderPhase
    kept: KeptRevisions
    settings: Settings

    async def policy_for(self, ks: Kustomization, extensions: Extensions) -> Policy:
        """Returns the policy. Gates and transforms run in the order in which they stand here."""
        rules = await HealthRules.compile(() if ks.spec.suspend else ks.spec.health_check_exprs)
        gates: list[Gate | None] = [
            WindowGate(extensions.windows, extensions.ignore_window, self.render, self.waiters.clock)
            if extensions.windows
            else None,
            self.dependencies,
            ObjectGate(extensions.depends_on, rules, self.client, self.clusters, self.waiters)
            if extensions.depends_on
            else None,
        ]
        drift = {DriftMode.WATCH: self.drift_watcher, DriftMode.REPORT: self.drift_reporter}.get(extensions.drift)
        keep, kept = extensions.revisions_to_keep(self.settings.keep_revisions), KeptPhase(self.kept)
        rejection = change_log(ks).rejected
        sinks: list[OutcomeSink | None] = [
            reject_on_failure if extensions.rollback else None,
            spend_exemption if extensions.ignore_window else None,
        ]
        return Policy(
            tuple(filter(None, gates)),
            transforms_for(ks, extensions),
            drift or DriftHandler(),
            rules,
            health_selectors_for(ks, extensions),
            Pin(extensions.pin, extensions.pinned_by, self.source, kept) if extensions.pin else None,
            WayBack(rejection, kept) if rejection else None,
            (Keeper(self.kept),) if keep else (),
            tuple(filter(None, sinks)),
            keep,
        )


def transforms_for(ks: Kustomization, extensions: Extensions) -> tuple[Transform, ...]:
    transforms: list[Transform | None] = [
        Confine(confined_to(ks)) if extensions.limit_to_namespace else None,
        RequireKinds(extensions.wait_for) if extensions.wait_for else None,
        RequireKinds(extensions.protect, PROTECT) if extensions.protect else None,
    ]
    return tuple(filter(None, transforms))


def health_selectors_for(ks: Kustomization, extensions: Extensions) -> tuple[HealthSelector, ...]:
    selectors: list[HealthSelector | None] = [
        (lambda _ref: True) if ks.spec.wait else None,
        extensions.waits_for if extensions.wait_for else None,
    ]
    return tuple(filter(None, selectors))


def withdrawn_conditions(extensions: Extensions) -> list[str]:
    """Returns the conditions of the extensions that are off. They go even if the reconciliation then fails."""
    in_use = {PLANNED: extensions.plan, DRIFTED: extensions.drift is DriftMode.REPORT, PINNED: bool(extensions.pin)}
    return [name for name, is_on in in_use.items() if not is_on]
