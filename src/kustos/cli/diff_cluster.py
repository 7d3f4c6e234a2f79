"""`kustos diff NAME --path FOLDER`: the controller's own render and dry-run, on local files."""

import asyncio
import dataclasses
from pathlib import Path, PurePosixPath

import msgspec

from kustos.api import names
from kustos.api.errors import ReconcileError
from kustos.api.extensions import Extensions, extensions_of
from kustos.api.held_prune import settled_size
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.api.refs import NAMESPACE_KIND, ObjectRef
from kustos.apply.confine import confine, home_namespace
from kustos.apply.plan import Plan, plan
from kustos.cli.build import enclosing_work_tree
from kustos.cli.controller_settings import InvalidSettings, interpret
from kustos.cli.controller_syntax import FlagError
from kustos.cli.offline import Request
from kustos.cli.output import Failure, echo, one_line, progress
from kustos.cli.session import Session, explain_error
from kustos.controller.catalog import LOCAL, Catalog, cluster_of
from kustos.controller.holds import holds_in
from kustos.controller.inputs import render_inputs
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.insight.changes import format_changes
from kustos.insight.preview import changes_of
from kustos.insight.repository.sources import SourceTree
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import KUSTOMIZATIONS, Resource
from kustos.kustomize.remote.loader import NetworkLoader
from kustos.render import Rendered
from kustos.render.pipeline import build_path, render
from kustos.sops import WrappedKey

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
FLUX_NAMESPACE = "flux-system"
CONCURRENCY = 16


async def run(session: Session, name: str, folder: Path, output: str, request: Request) -> bool:
    """Prints the changes, and says whether there were any."""
    ks, masker = await session.kustomization(name), Masker()
    settings = await _settings(session, request)
    try:
        extensions = extensions_of(ks)
        with progress(f"Rendering {folder}") as report:
            rendered = await _render(session, ks, folder, settings)
            masker = rendered.masker
            report(f"Dry-running {len(rendered.objects)} objects")
            planned = await _plan(session, ks, rendered, extensions, settings)
            kept = await _kept(session, ks, planned, settings) if planned.prunes else {}
    except ReconcileError as error:
        raise Failure(masker.mask(str(error))) from None
    except KubeError as error:
        raise Failure(masker.mask(explain_error(error))) from None
    if refusal := next((line for line in planned.errors if "cannot impersonate" in line), None):
        raise Failure(f"a diff runs as the Kustomization's ServiceAccount: {masker.mask(refusal)}")

    for warning in rendered.warnings:
        echo(f"warning: {one_line(warning)}", err=True)
    limit = extensions.prune_limit or settings.prune_limit
    deletions = sum(not each.terminating and each.ref not in kept for each in planned.prunes)
    held = limit and not limit.allows(deletions, max(settled_size(ks), deletions))
    note = f"held for approval, since the prune limit is {limit}" if held else ""
    hider = None if request.show_secrets else masker
    changes = changes_of(planned, hider, kept=kept, prune_note=note, handles_secrets=_handles_secrets(ks))
    if changes or not planned.errors:
        echo(format_changes(changes, output), nl=False)
    for line in planned.errors:
        echo(f"error: {one_line(masker.mask(line))}", err=True)
    if planned.errors:
        raise Failure(f"the server refuses {len(planned.errors)} of the objects")
    return bool(changes)


def _handles_secrets(ks: Kustomization) -> bool:
    references = ks.spec.post_build.substitute_from if ks.spec.post_build else ()
    return ks.spec.decryption is not None or any(each.kind == "Secret" for each in references)


async def _kept(session: Session, ks: Kustomization, planned: Plan, settings: Settings) -> dict[ObjectRef, str]:
    """Why the controller would not delete an object, as far as the inventories of today tell."""
    catalog = Catalog()
    for namespace in ("", ks.metadata.namespace):
        try:
            async for page in session.client.pages(KUSTOMIZATIONS, namespace):
                for item in page.items or ():
                    catalog.store.from_watch(msgspec.json.decode(item, type=Kustomization).key, bytes(item))
            break
        except ApiError as error:
            echo(
                f"warning: a deletion may be listed that another Kustomization holds: {one_line(str(error))}", err=True
            )
    holds = holds_in(catalog, ks, planned.prunes, [ObjectRef.parse(each) for each in planned.wanted_ids])
    kept = {ref: hold.reason for ref, hold in holds.items()}
    if cluster_of(ks) == LOCAL:
        kept[ObjectRef("", settings.runtime_namespace, *NAMESPACE_KIND)] = "the controller itself runs there"
    return kept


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
    inputs, unwrap = await render_inputs(
        session.client, Credentials(session.client, settings.credentials), settings, ks
    )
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


async def _plan(
    session: Session, ks: Kustomization, rendered: Rendered, extensions: Extensions, settings: Settings
) -> Plan:
    client = await session.access.tenant_of(ks, settings.default_service_account)
    objects = rendered.objects
    if extensions.limit_to_namespace:
        objects = await confine(client, objects, home_namespace(ks))
    options = dataclasses.replace(settings.apply_options(ks), concurrency=CONCURRENCY)
    prunable = {entry.id: entry.v for entry in ks.status.entries} if ks.spec.prune else {}
    return await plan(client, objects, options, owner=ks.key, prunable=prunable)
