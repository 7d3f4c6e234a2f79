"""`kustos diff NAME --path FOLDER`: the controller's own render and dry-run, on local files."""

import asyncio
import dataclasses
from pathlib import Path, PurePosixPath

import msgspec

from kustos.api import names
from kustos.api.clock import Clock
from kustos.api.errors import ReconcileError
from kustos.api.extensions import confined_to
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.apply.confine import confine
from kustos.apply.plan import Plan, plan
from kustos.cache.kustomizations import KustomizationCache
from kustos.cli.cluster.session import Session, explain_error
from kustos.cli.controller.parser import FlagError
from kustos.cli.controller.settings import InvalidSettings, interpret
from kustos.cli.output import Failure, echo, one_line, progress
from kustos.cli.repository.flags import Request
from kustos.cli.work_tree import enclosing_work_tree
from kustos.controller.inputs.render_inputs import RenderInputsReader
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.diff.formats import format_changes
from kustos.diff.preview import changes_of
from kustos.diff.repository.sources import SourceTree
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS, Resource
from kustos.kustomize.remote.loader import NetworkLoader
from kustos.prune.gather import FactFinder, Gathered
from kustos.prune.outlook import InventoryLookahead
from kustos.prune.rules import decide
from kustos.render import Rendered
from kustos.render.pipeline import build_path, render
from kustos.sops import WrappedKey

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
FLUX_NAMESPACE = "flux-system"
CONCURRENCY = 16


async def run(session: Session, name: str, folder: Path, output: str, images: bool, request: Request) -> bool:
    """Prints the changes, and says whether there were any."""
    ks, masker = await session.kustomization(name), Masker()
    settings = await _settings(session, request)
    try:
        with progress(f"Rendering {folder}") as report:
            rendered = await _render(session, ks, folder, settings)
            masker = rendered.masker
            report(f"Dry-running {len(rendered.objects)} objects")
            planned, gathered = await _plan(session, ks, rendered, settings)
    except ReconcileError as error:
        raise Failure(masker.mask(str(error))) from None
    except KubeError as error:
        raise Failure(masker.mask(explain_error(error))) from None
    errors = sorted([*planned.errors, *(each.message for each in gathered.stale.unreadable.values())])
    if refusal := next((line for line in errors if "cannot impersonate" in line), None):
        raise Failure(f"a diff runs as the Kustomization's ServiceAccount: {masker.mask(refusal)}")

    for warning in rendered.warnings:
        echo(f"warning: {one_line(warning)}", err=True)
    hider = None if request.show_secrets else masker
    changes = changes_of(planned, decide(gathered.facts), hider, handles_secrets=ks.handles_secrets)
    changes = [each for each in changes if each.images or not images]
    if changes or not errors:
        echo(format_changes(changes, output, images=images), nl=False)
    for line in errors:
        echo(f"error: {one_line(masker.mask(line))}", err=True)
    if errors:
        raise Failure(f"the server refuses {len(errors)} of the objects")
    return bool(changes)


async def _all_kustomizations(session: Session, ks: Kustomization) -> KustomizationCache:
    """Lists the Kustomizations whose inventories may keep an object from being deleted, as far as the user may."""
    cache = KustomizationCache(Clock())
    for namespace in ("", ks.metadata.namespace):
        try:
            async for page in session.client.pages(KUSTOMIZATIONS, namespace):
                for item in page.items or ():
                    cache.store.from_watch(msgspec.json.decode(item, type=Kustomization).key, bytes(item))
            break
        except ApiError as error:
            echo(
                f"warning: a deletion may be listed that another Kustomization holds: {one_line(str(error))}", err=True
            )
    return cache


async def _settings(session: Session, request: Request) -> Settings:
    """The running controller's, where its Deployment can be read, since its flags change what it would do."""
    settings = Settings(runtime_namespace=FLUX_NAMESPACE)
    try:
        # Nowhere else: a tenant could give a Deployment of its own this name.
        if deployment := await session.client.find(DEPLOYMENTS, Key(FLUX_NAMESPACE, names.CONTROLLER)):
            arguments = deployment["spec"]["template"]["spec"]["containers"][0].get("args") or []
            settings = interpret(arguments, {"RUNTIME_NAMESPACE": FLUX_NAMESPACE}).settings
    except (ApiError, FlagError, InvalidSettings) as error:
        echo(f"warning: assuming the controller's default flags: {one_line(str(error))}", err=True)
    return dataclasses.replace(
        settings,
        strict_substitutions=settings.strict_substitutions and not request.no_strict,
        no_remote_bases=settings.no_remote_bases or request.no_remote_bases,
        # Only the user decides what runs on this machine.
        plugins=request.plugins,
        enable_helm=request.enable_helm,
    )


def locate(folder: Path, spec_path: str) -> tuple[Path, str]:
    """The root of the source, and the path to build in it."""
    folder, parts = folder.resolve(), PurePosixPath(build_path(spec_path)).parts
    if not parts or folder.parts[-len(parts) :] == parts:
        return Path(*folder.parts[: len(folder.parts) - len(parts)]), "/".join(parts)
    if folder.joinpath(*parts).is_dir():
        return folder, "/".join(parts)
    root = enclosing_work_tree(folder)
    return root, folder.relative_to(root).as_posix()


async def _render(session: Session, ks: Kustomization, folder: Path, settings: Settings) -> Rendered:
    root, path = locate(folder, ks.spec.path)
    credentials = Credentials(session.client, settings.credentials)
    inputs, unwrap = await RenderInputsReader(session.client, credentials, settings).read(ks)
    inputs = msgspec.structs.replace(inputs, spec=msgspec.structs.replace(inputs.spec, path=path))
    loop = asyncio.get_running_loop()

    async def ask(key: WrappedKey) -> bytes:
        assert unwrap
        return await unwrap(key)

    def ask_from_thread(key: WrappedKey) -> bytes:
        return asyncio.run_coroutine_threadsafe(ask(key), loop).result()

    with NetworkLoader() as remote:
        return await asyncio.to_thread(
            render, SourceTree(root), inputs, remote=remote, unwrap=ask_from_thread if unwrap else None
        )


async def _plan(session: Session, ks: Kustomization, rendered: Rendered, settings: Settings) -> tuple[Plan, Gathered]:
    """Dry-runs the objects, and gathers the facts for the prune decision."""
    client = await session.access.tenant_of(ks, settings.default_service_account)
    settings, objects = dataclasses.replace(settings, concurrent_ssa=CONCURRENCY), rendered.objects
    if namespace := confined_to(ks):
        objects = await confine(client, objects, namespace)
    planned = await plan(client, objects, settings.apply_options(ks, rendered.masker))
    nothing_stale = not ks.spec.prune or ks.status.versions.keys() <= {ref.id for ref in planned.listed}
    others = KustomizationCache(Clock()) if nothing_stale else await _all_kustomizations(session, ks)
    finder = FactFinder(others, settings.prune_options)
    return planned, await finder.gather(ks, client, InventoryLookahead(others), planned.listed)
