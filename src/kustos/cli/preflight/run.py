"""Runs the comparison for the Kustomizations that the command's arguments name."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.cli.cluster.session import Session
from kustos.cli.output import Failure, echo, progress
from kustos.cli.preflight.controllers import RunningController, find_controllers, runs_in_cluster
from kustos.cli.preflight.report import Report
from kustos.controller.comparison.downloads import ThroughApiServer
from kustos.controller.comparison.findings import Category, Comparison, Effect, Finding
from kustos.controller.manager.preflight import Preflight
from kustos.diagnose.reader import as_kustomization
from kustos.kube.errors import KubeError, has_code
from kustos.kube.transport import Transport
from kustos.render.capacity import Capacity, worker_bytes_for

# Enough to hide the round trips from a laptop.
AT_ONCE = 16
DOWNLOAD_RETRIES = 2
PROGRESS_EVERY = 5.0

_NO_NEIGHBOURS = "you may not list all Kustomizations, so it is not known whether another one wants it"


async def run(session: Session, names: Sequence[str], flux_namespace: str, flags: Sequence[str]) -> Report:
    selected = [as_kustomization(each) for each in await session.select(names)]
    if not selected:
        raise Failure(session.nothing_found)
    controllers = await find_controllers(session.cluster, flux_namespace, flags)
    # By source, so that each artifact is downloaded once however little room there is.
    remaining = sorted(selected, key=lambda each: (each.source_key, each.key))
    results: list[Comparison] = []
    with _counting(len(selected)) as count:

        def done(result: Comparison) -> None:
            results.append(result)
            count(len(results))

        for controller in controllers:
            await _compare(session, controller, [each for each in remaining if controller.runs(each)], done)
            remaining = [each for each in remaining if not controller.runs(each)]
    nobody = Finding(Category.UNCHECKED, "the controllers' flags leave it to another shard; see --flux-namespace")
    results += [Comparison(each.key, findings=[nobody]) for each in remaining]
    return Report(controllers, sorted(results, key=lambda each: each.key))


async def _compare(
    session: Session,
    controller: RunningController,
    kustomizations: Sequence[Kustomization],
    done: Callable[[Comparison], None],
) -> None:
    def finish(result: Comparison) -> None:
        done(replace(result, findings=[_doubting_own_token(each, controller) for each in result.findings]))

    if not kustomizations:
        return
    try:
        await _preflight(session, controller, [each.key for each in kustomizations], finish)
    except KubeError as error:
        if not has_code(error, 403) or controller.settings.watch_namespace:
            raise
        # A tenant sees only its own namespaces.
        for namespace in sorted({each.key.namespace for each in kustomizations}):
            await _preflight(
                session,
                replace(controller, settings=replace(controller.settings, watch_namespace=namespace)),
                [each.key for each in kustomizations if each.key.namespace == namespace],
                lambda result: finish(replace(result, findings=list(map(_doubting_prune, result.findings)))),
            )


async def _preflight(
    session: Session, controller: RunningController, keys: Sequence[Key], done: Callable[[Comparison], None]
) -> None:
    config = session.cluster.config
    inside = runs_in_cluster(config)
    retries = min(controller.settings.http_retries, DOWNLOAD_RETRIES)
    settings = replace(controller.settings, concurrent=AT_ONCE, http_retries=retries)
    capacity = Capacity.detect()
    if controller.memory_limit:
        capacity = replace(capacity, worker_bytes=worker_bytes_for(controller.memory_limit))
    async with contextlib.AsyncExitStack() as stack:
        downloader = None
        if not inside:
            transport = Transport(config)
            stack.push_async_callback(transport.close)
            downloader = ThroughApiServer(transport, retries=retries)
        preflight = Preflight(
            settings, controller.identity(config), done, in_cluster=inside, downloader=downloader, capacity=capacity
        )
        await preflight.run(keys)


def _doubting_prune(finding: Finding) -> Finding:
    if finding.effect is Effect.PRUNE and finding.category is Category.PENDING:
        return replace(finding, category=Category.UNCHECKED, message=_NO_NEIGHBOURS)
    return finding


def _doubting_own_token(finding: Finding, controller: RunningController) -> Finding:
    """Turns a finding about the user's own Vault token into an unchecked one, if the controller has no token."""
    if finding.row == "vault-token" and controller.name and not controller.environment.get("VAULT_TOKEN"):
        return replace(finding, category=Category.UNCHECKED, effect=None, row="")
    return finding


@contextlib.contextmanager
def _counting(total: int) -> Iterator[Callable[[int], None]]:
    """Shows a spinner on a terminal, and elsewhere, as in a Job's log, a line every few seconds."""
    shown_at = time.monotonic()
    with progress(f"Comparing {total:,} Kustomizations") as show:

        def count(finished: int) -> None:
            nonlocal shown_at
            text = f"Compared {finished:,} of {total:,} Kustomizations"
            show(text)
            if not sys.stderr.isatty() and time.monotonic() > shown_at + PROGRESS_EVERY:
                shown_at = time.monotonic()
                echo(text, err=True)

        yield count
