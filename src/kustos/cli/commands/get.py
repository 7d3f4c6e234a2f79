"""`kustos get`."""

from typing import TYPE_CHECKING, Any

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import Table, age, coloured, echo, echo_data, first_line, log_warnings_only, one_line

if TYPE_CHECKING:
    from kustos.api.kustomization import Kustomization
    from kustos.api.meta import Key
    from kustos.cli.cluster.session import Session
    from kustos.diagnose.summary import Summary

AUDIT_INTERVAL = 60.0


@click.command("get")
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=complete_name)
@cluster_options(many=True)
@output_option("table", "wide", "name", "json", "yaml")
@click.option("-w", "--watch", is_flag=True, help="After the list, print each change.")
def command(target: ConnectionFlags, names: tuple[str, ...], output: str, watch: bool) -> None:
    """List Kustomizations and their state."""

    async def get(session: "Session") -> None:
        found = await session.select(names)
        printer = _Printer(session, output, target.all_namespaces or any("/" in name for name in names))
        if output in ("json", "yaml") and not watch:
            echo_data(found[0] if len(names) == 1 else {"apiVersion": "v1", "kind": "List", "items": found}, output)
        elif found:
            await printer.print(found)
        else:
            echo(session.nothing_found, err=True)
        if watch:
            await _watch(session, {session.key(name) for name in names}, found, printer)

    target.run(get)


class _Printer:
    def __init__(self, session: "Session", output: str, with_namespace: bool) -> None:
        self._session = session
        self._output = output
        wide = ["SOURCE", "PATH", "OBJECTS", "DEPENDS ON"] if output == "wide" else []
        self._headers = [
            *(["NAMESPACE"] if with_namespace else []),
            "NAME",
            "STATE",
            "REVISION",
            "AGE",
            *wide,
            "MESSAGE",
        ]
        self._table = Table(self._headers)

    async def print(self, objects: list[dict[str, Any]], *, deleted: bool = False) -> None:
        from kustos.diagnose.reader import as_kustomization
        from kustos.diagnose.snapshot import badges_of

        if self._output == "name":
            echo("\n".join(f"kustomization.kustomize.toolkit.fluxcd.io/{obj['metadata']['name']}" for obj in objects))
        elif self._output in ("json", "yaml"):
            for obj in objects:
                echo("---\n" if self._output == "yaml" else "", nl=False)
                echo_data(obj, self._output)
        else:
            found = [as_kustomization(obj) for obj in objects]
            badges = await badges_of(self._session.reader(), found)
            gone = {"STATE": "Deleted", "MESSAGE": ""} if deleted else {}
            rows = [_cells(ks, badges[ks.key]) | gone for ks in found]
            self._table.print([[row[header] for header in self._headers] for row in rows])


def _cells(ks: "Kustomization", badges: tuple[str, ...]) -> dict[str, str]:
    from kustos.diagnose.releases import running_revision
    from kustos.diagnose.summary import short_revision, summarize

    summary = summarize(ks)
    return {
        "NAMESPACE": ks.key.namespace,
        "NAME": ks.key.name,
        "STATE": coloured(summary.phase, ",".join([summary.phase, *badges])),
        "REVISION": one_line(short_revision(running_revision(ks))) or "-",
        "AGE": age(ks.metadata.creation_timestamp),
        "SOURCE": one_line(str(ks.spec.source_ref)),
        "PATH": one_line(ks.spec.path) or ".",
        "OBJECTS": str(len(ks.status.entries)),
        "DEPENDS ON": one_line(",".join(each.name for each in ks.spec.depends_on)) or "-",
        "MESSAGE": first_line(short_revision(_headline(ks, summary))),
    }


def _headline(ks: "Kustomization", summary: "Summary") -> str:
    from kustos.diagnose.releases import failing_revision, pinned_condition

    if summary.phase == "Ready" and (pinned := pinned_condition(ks)):
        return pinned.message
    failing = failing_revision(ks) if summary.phase == "Failed" else ""
    return f"{failing} fails: {summary.message}" if failing not in summary.message else summary.message


async def _watch(session: "Session", wanted: set["Key"], listed: list[dict[str, Any]], printer: _Printer) -> None:
    import asyncio

    import msgspec

    from kustos.api.refs import ObjectRef
    from kustos.kube.resource import KUSTOMIZATIONS
    from kustos.kube.watcher import Scope, Watcher

    log_warnings_only()
    known = {ObjectRef.of(obj).key: obj for obj in listed}
    # Printing happens outside the listener, so that a closed pipe ends the command.
    news: asyncio.Queue[tuple[Key, bytes | None]] = asyncio.Queue()
    watchers = [
        Watcher(
            session.client,
            Scope(KUSTOMIZATIONS, namespace, session.target.selector),
            lambda key, body: news.put_nowait((key, body)),
            audit_interval=AUDIT_INTERVAL,
        )
        for namespace in {key.namespace for key in wanted} or {session.scope}
    ]
    tasks = [asyncio.create_task(watcher.run()) for watcher in watchers]
    try:
        while True:
            key, body = await news.get()
            if wanted and key not in wanted:
                continue
            before = known.pop(key, None)
            if body is not None:
                obj = known[key] = msgspec.json.decode(body)
                obj["metadata"].pop("managedFields", None)
                if obj != before:
                    await printer.print([obj])
            elif before:
                await printer.print([before], deleted=True)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
