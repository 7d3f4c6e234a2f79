"""`kustos diff NAME --path FOLDER`: the controller's own render and dry-run, on local files."""

import dataclasses
from pathlib import Path

import msgspec

from kustos.api import names
from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.extensions import confined_to
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.refs import KUSTOMIZATION_KIND
from kustos.apply.confine import confine
from kustos.apply.plan import plan
from kustos.cache.kustomizations import KustomizationCache
from kustos.cli.cluster.local_files import LocalFiles, source_spec
from kustos.cli.cluster.session import Session, explain_error
from kustos.cli.controller.parser import FlagError
from kustos.cli.controller.settings import InvalidSettings, interpret
from kustos.cli.output import Failure, echo, progress
from kustos.cli.repository.flags import Request, report
from kustos.controller.settings import Settings
from kustos.diff.cascade import cascade
from kustos.diff.changes import Action, Change
from kustos.diff.formats import format_changes
from kustos.diff.notices import Level, Notice
from kustos.diff.preview import changes_of
from kustos.diff.repository.walk import unexpanded
from kustos.diff.siblings import LocalLookahead
from kustos.kube.client import TenantClient
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS, Resource
from kustos.kustomize.remote.loader import NetworkLoader
from kustos.prune.gather import FactFinder
from kustos.prune.rules import decide
from kustos.render import Rendered

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
FLUX_NAMESPACE = "flux-system"
CONCURRENCY = 16


async def run(session: Session, name: str, folder: Path, output: str, images: bool, request: Request) -> bool:
    """Prints the changes, and says whether there were any."""
    diff = _Diff(session, await session.kustomization(name), request)
    try:
        changes = [each for each in await diff.changes(folder) if each.images or not images]
    except ReconcileError as error:
        raise Failure(diff.masker.mask(str(error))) from None
    except KubeError as error:
        raise Failure(diff.masker.mask(explain_error(error))) from None
    errors = [each.message for each in diff.notices if each.level is Level.ERROR]
    if refusal := next((line for line in errors if "cannot impersonate" in line), None):
        raise Failure(f"a diff runs as the Kustomization's ServiceAccount: {refusal}")
    if changes or not errors or output == "markdown":
        echo(format_changes(changes, output, diff.notices, images=images), nl=False)
    report(diff.notices)
    if errors:
        raise Failure(f"the server refuses {len(errors)} of the objects")
    return bool(changes)


class _Diff:
    def __init__(self, session: Session, ks: Kustomization, request: Request) -> None:
        self.notices: list[Notice] = []
        self.masker = Masker()
        self._session = session
        self._ks = ks
        self._request = request

    async def changes(self, folder: Path) -> list[Change]:
        settings, client = await self._settings(), self._session.client
        source = await source_spec(client, self._ks)
        if source.get("include"):
            self._tell(Level.WARNING, "the files that its source's spec.include adds are seen only if they are here")
        with progress(f"Rendering {folder}") as show, NetworkLoader() as remote:
            files = LocalFiles.of(self._ks, folder, source.get("ignore") or "", client, settings, remote)
            rendered = await files.render()
            self.masker = rendered.masker
            self._tell(Level.WARNING, *rendered.warnings)
            show(f"Dry-running {len(rendered.objects)} objects")
            changes = await self._compare(rendered, files, settings)
        touched = {each.ref for each in changes}
        self._tell(Level.SKIPPED, *unexpanded(touched).values())
        return [_with_reach(each) for each in changes]

    async def _compare(self, rendered: Rendered, files: LocalFiles, settings: Settings) -> list[Change]:
        async def tenant_of(ks: Kustomization) -> TenantClient:
            return await self._session.access.tenant_of(ks, settings.default_service_account)

        ks, objects, client = self._ks, rendered.objects, await tenant_of(self._ks)
        if namespace := confined_to(ks):
            objects = await confine(client, objects, namespace)
        masker = rendered.masker | Masker(partial=ks.may_have_applied_secrets)
        planned = await plan(client, objects, settings.apply_options(ks, masker))
        others, lookahead = KustomizationCache(Clock()), LocalLookahead()
        if ks.spec.prune and not ks.status.versions.keys() <= {ref.id for ref in planned.listed}:
            live = await self._list_into(others)
            lookahead = await LocalLookahead.of(ks, objects, live, others, files.render_sibling)
            self.notices += lookahead.notices
        gathered = await FactFinder(others, settings.prune_options).gather(ks, client, lookahead, planned.listed)
        self._tell(
            Level.ERROR, *sorted([*planned.errors, *(each.message for each in gathered.stale.unreadable.values())])
        )
        hider = None if self._request.show_secrets else self.masker
        changes = changes_of(planned, decide(gathered.facts), hider, handles_secrets=ks.handles_secrets)
        return changes + await cascade(ks, changes, others, lookahead, tenant_of, settings.prune_options)

    async def _list_into(self, cache: KustomizationCache) -> list[Kustomization]:
        """Lists the Kustomizations that may keep an object or go with one, as far as the user may."""
        found = []
        for namespace in ("", self._ks.metadata.namespace):
            try:
                async for page in self._session.client.pages(KUSTOMIZATIONS, namespace):
                    for item in page.items or ():
                        found.append(msgspec.json.decode(item, type=Kustomization))
                        cache.store.from_watch(found[-1].key, bytes(item))
                break
            except ApiError as error:
                self._tell(Level.WARNING, f"what other Kustomizations hold, or would delete, may be missed: {error}")
        return found

    async def _settings(self) -> Settings:
        """Returns the running controller's settings, or the defaults if its Deployment cannot be read."""
        settings, request = Settings(runtime_namespace=FLUX_NAMESPACE), self._request
        try:
            # Nowhere else: a tenant could give a Deployment of its own this name.
            if deployment := await self._session.client.find(DEPLOYMENTS, Key(FLUX_NAMESPACE, names.CONTROLLER)):
                arguments = deployment["spec"]["template"]["spec"]["containers"][0].get("args") or []
                settings = interpret(arguments, {"RUNTIME_NAMESPACE": FLUX_NAMESPACE}).settings
        except (ApiError, FlagError, InvalidSettings) as error:
            self._tell(Level.WARNING, f"assuming the controller's default flags: {error}")
        return dataclasses.replace(
            settings,
            concurrent_ssa=CONCURRENCY,
            strict_substitutions=settings.strict_substitutions and not request.no_strict,
            no_remote_bases=settings.no_remote_bases or request.no_remote_bases,
            # Only the user decides what runs on this machine.
            plugins=request.plugins,
            enable_helm=request.enable_helm,
        )

    def _tell(self, level: Level, *messages: str) -> None:
        self.notices += [Notice(level, "", self.masker.mask(each)) for each in messages]


def _with_reach(change: Change) -> Change:
    if change.ref.group_kind == KUSTOMIZATION_KIND and change.action is Action.CHANGE and not change.note:
        return dataclasses.replace(change, note="what this does to its own objects is not shown")
    return change
