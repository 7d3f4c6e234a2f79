"""`kustos demo`."""

import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kustos.api import names
from kustos.api.meta import Key
from kustos.cli.output import first_line, plain
from kustos.cli.repository.flags import source_option
from kustos.localcluster.errors import LocalClusterError
from kustos.localcluster.process import Will

if TYPE_CHECKING:
    from kustos.localcluster.demo import Demo

POLL_SECONDS = 0.3
INTERRUPTED = 130
NO_PODS = "No Pods run here: objects are validated and stored, but there is no node, so workloads never become ready."
CHANGE = re.compile(r"(?P<object>\w+/.+) (?P<action>created|configured|deleted|skipped)")
COLOURS = {"created": "green", "configured": "yellow", "deleted": "red", "skipped": "cyan"}
HINTS = {
    "namespace not specified": "Give objects that have no namespace one with --target-namespace NAME.",
    "no matches for kind": "This cluster knows Kubernetes's and Flux's kinds alone. Add the CRD to the folder.",
    "decryption Secret": "This cluster has none of your keys. Add the Secret with kubectl to go on.",
}


@click.command("demo")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--path", default=".", metavar="SUBFOLDER", help="What to build, relative to FOLDER.")
@click.option("--target-namespace", metavar="NAME", help="Put all objects in this namespace, which is created.")
@source_option
@click.option("--once", is_flag=True, help="Exit once each Kustomization has a result: 1 if any failed, or else 0.")
def command(folder: Path | None, path: str, target_namespace: str | None, sources: dict[str, Path], once: bool) -> None:
    """Run the controller on FOLDER, against a local API server, and follow edits until Ctrl-C.

    With no FOLDER, it takes a small example and shows a drift undone and an object pruned. It needs no cluster,
    Docker or Flux: etcd and Kubernetes come from PATH, or else from conda-forge into your cache folder.
    """
    from kustos.diff.repository.sources import Layout
    from kustos.kube.kubeconfig import load_config
    from kustos.localcluster.demo import EXAMPLE, running_demo
    from kustos.ui.background import page_in_background

    if folder is None and path != ".":
        raise click.UsageError("--path needs a FOLDER.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with _work_folder() as work:
            source = folder.absolute() if folder else shutil.copytree(EXAMPLE, work / "example")
            _heading("Starting etcd, kube-apiserver, kube-controller-manager and kustos on loopback")
            click.echo(NO_PODS)
            with running_demo(work, Layout(source, path, sources), target_namespace) as demo, ExitStack() as stack:
                click.echo(f"kubeconfig:     {demo.plane.kubeconfig}\ncontroller log: {demo.controller.log}")
                if not once:
                    kubeconfig = demo.plane.kubeconfig
                    page = page_in_background(load_config(kubeconfig), notice=NO_PODS, kubeconfig=kubeconfig)
                    address = stack.enter_context(page)
                    click.echo(f"status page:    {address}")
                narrator = Narrator(demo)
                _heading(f"Applying {source / path}")
                narrator.until_result()
                ready = narrator.until_settled()
                if ready and folder is None:
                    ready = _tour(demo, narrator, target_namespace or "shop")
                if once:
                    sys.exit(0 if ready else 1)
                _heading(f"Following edits to {source} (Ctrl-C to stop)")
                narrator.follow_edits()
    except KeyboardInterrupt:
        click.echo("\nStopped. The cluster is gone.")
        sys.exit(INTERRUPTED if once else 0)
    except (LocalClusterError, OSError) as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def _work_folder() -> Iterator[Path]:
    work = tempfile.mkdtemp(prefix="kustos-demo-")
    # The second try is for SIGKILL, when the servers may still be writing during the first.
    removal = Will('/bin/rm -rf -- "$1" || { /bin/sleep 1; /bin/rm -rf -- "$1"; }', work)
    try:
        yield Path(work)
    finally:
        removal.execute()


def _tour(demo: "Demo", narrator: "Narrator", namespace: str) -> bool:
    def replicas() -> int:
        return int(demo.admin.get("Deployment", "web", namespace)["spec"]["replicas"])

    _heading("Drift: someone scales the Deployment by hand")
    before = replicas()
    demo.admin.patch("Deployment", "web", {"spec": {"replicas": 9}}, namespace, manager="kubectl-edit")
    click.echo(f"  replicas: {before} -> 9")
    demo.request_run()
    if not narrator.until_result():
        return False
    click.echo(f"  replicas: back to {replicas()}")

    _heading("Prune: sale.yaml is removed from the folder")
    (demo.source.folder / "sale.yaml").unlink()
    demo.source.publish()
    return narrator.until_result()


class Narrator:
    """Prints the controller's notifications, less those that only repeat the last result."""

    def __init__(self, demo: "Demo") -> None:
        self._demo = demo
        self._last_results: dict[Key, object] = {}

    def until_result(self) -> bool:
        """Prints until the first Kustomization has a new result, and returns whether that is Ready."""
        while (ready := self._print_next()) is None:
            pass
        return ready

    def until_settled(self) -> bool:
        """Prints until each Kustomization has its result, and then sums them up. True if none failed."""
        from kustos.localcluster.results import State

        settled = False
        while not settled:
            settled = self._demo.is_settled()
            while notification := self._demo.next_notification(POLL_SECONDS):
                self._print(notification)
        results = self._demo.results
        if len(results) > 1:
            counts = Counter(each.state for each in results.values())
            states = ", ".join(f"{counts[state]} {state.value}" for state in State if counts[state])
            objects = sum(each.objects for each in results.values())
            _heading(f"{len(results)} Kustomizations: {states}. The Ready ones have {objects} objects.")
            for key, result in sorted(results.items()):
                if result.state is not State.READY:
                    click.echo(f"  {key} {result.state.value}: {first_line(result.reason)}")
        return all(each.state is not State.FAILED for each in results.values())

    def follow_edits(self) -> None:
        last_problem = ""
        while True:
            while notification := self._demo.next_notification(POLL_SECONDS):
                self._print(notification)
            try:
                if self._demo.source.publish_edits():
                    _heading(f"The folder has changed: {_short(self._demo.source.revision)}")
                last_problem = ""
            except LocalClusterError as error:
                if str(error) != last_problem:
                    click.secho(f"{error}; keeping the last revision", fg="yellow")
                last_problem = str(error)

    def _print_next(self) -> bool | None:
        notification = self._demo.next_notification(POLL_SECONDS)
        return self._print(notification) if notification else None

    def _print(self, notification: dict[str, Any]) -> bool | None:
        """Returns whether it is Ready, or None if this was not a new result of the first Kustomization."""
        from kustos.localcluster.demo import ROOT

        key = Key(notification["involvedObject"]["namespace"], notification["involvedObject"]["name"])
        if key != ROOT and notification["reason"] == names.Reason.DEPENDENCY_NOT_READY:
            return None
        who = "" if key == ROOT else f"{key}: "
        message, metadata = plain(notification["message"]), notification.get("metadata") or {}
        revision = _short(metadata.get(names.EVENT_REVISION, ""))
        failed = notification["severity"] == "error"
        if not failed and names.EVENT_COMMIT_STATUS not in metadata:
            for line in message.splitlines():
                _print_change(line)
            self._last_results.pop(key, None)
            return None
        result = (revision, message if failed else "")
        if result == self._last_results.get(key):
            return None
        self._last_results[key] = result
        if not failed:
            click.echo(f"{who}{click.style('Ready', fg='green', bold=True)} at {revision}")
        else:
            click.echo(f"{who}{click.style(notification['reason'], fg='red', bold=True)}: {message.rstrip()}")
            for symptom, hint in HINTS.items():
                if symptom in message:
                    click.echo(hint)
        return not failed if key == ROOT else None


def _print_change(line: str) -> None:
    if change := CHANGE.fullmatch(line):
        line = f"{change['object']} {click.style(change['action'], fg=COLOURS[change['action']])}"
    click.echo(f"  {line}")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _short(revision: str) -> str:
    return re.sub(r"(:[0-9a-f]{8})[0-9a-f]+$", r"\1", revision)
