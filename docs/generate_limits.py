"""Writes limits.md from the constants in the source: `python docs/generate_limits.py`."""

from pathlib import Path

from kustos.api import kustomization
from kustos.apply import slow_time
from kustos.artifacts import archive, download, store
from kustos.controller.cache import applied
from kustos.controller.claims import routes
from kustos.controller.extensions import drift_watch
from kustos.controller.inputs import artifacts
from kustos.controller.phases import apply, render, termination
from kustos.controller.reconciler import finalize
from kustos.controller.reporting import reporter, status
from kustos.events import event
from kustos.health import cel_process
from kustos.kube import pace, transport, watcher
from kustos.kustomize import context
from kustos.kustomize.remote import urls
from kustos.prune import failures
from kustos.render import build, decrypt
from kustos.tree import files
from kustos.yamlio import nodes, reader


def size(count: int) -> str:
    unit, name = next(each for each in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")) if count >= each[0])
    return f"{count / unit:g} {name}"


def time(seconds: float) -> str:
    number, unit = (seconds / 60, "minute") if seconds >= 120 else (seconds, "second")
    return f"{number:g} {unit}{'' if number == 1 else 's'}"


def limits() -> str:
    tar = archive.Limits()
    sections = {
        "Artifacts": {
            "The size of an artifact, packed": size(tar.archive_bytes),
            "Its size, unpacked": size(tar.unpacked_bytes),
            "Its files and folders": f"{tar.entries:,}",
            "The length of all their names together": size(tar.name_bytes),
            "The size of one file that a build reads": size(files.MAX_FILE_BYTES),
            "A download counts as stalled if it brings less than": (
                f"{size(download.STALL_BYTES)} in {time(download.STALL_SECONDS)}"
            ),
            "The pause before a download is repeated": (
                f"{time(download.FIRST_PAUSE)}, doubling up to {time(download.LONGEST_PAUSE)}"
            ),
            "The disk space for artifacts, beyond which the least recently used are deleted": size(store.DISK_BUDGET),
        },
        "Builds": {
            "The nesting in one document": f"{reader.MAX_DEPTH} levels",
            f"What the aliases in one file expand to, where a value counts as {nodes.NODE_BYTES} bytes plus its text": (
                size(reader.MAX_ALIASED_BYTES)
            ),
            "One value that a patch or a replacement copies, counted in the same way": size(context.MAX_COPY_BYTES),
            "Everything that one build reads, expands and copies": size(context.MAX_BUILD_BYTES),
            "The objects that one build reads": f"{context.MAX_OBJECTS:,}",
            "The kustomizations that one build includes": f"{context.MAX_INCLUDES:,}",
            "The nesting of kustomizations": f"{context.MAX_INCLUDE_DEPTH} levels",
            "The size of an encrypted file": size(decrypt.MAX_ENCRYPTED_FILE_BYTES),
            "One Git command or file download for a remote base": time(urls.DEFAULT_TIMEOUT),
            "One call of an exec plugin or of helm": time(build.PROGRAM_SECONDS),
            "What such a call prints": size(reader.MAX_BYTES),
        },
        "CEL": {
            # The CEL library sets these two.
            "The loop steps of one evaluation": "10,000",
            "The nesting of brackets and calls. A long sum, path or chain of `? :` does not count": "About 20 levels",
            "The processor time of one evaluation": time(cel_process.CPU_SECONDS),
            "The memory of one evaluation, on Linux": size(cel_process.MEMORY_BYTES),
        },
        "Reconciliations": {
            "The shortest `spec.timeout`; a lower one is raised to it": time(kustomization.SHORTEST_TIMEOUT),
            "A download gives its worker to the next Kustomization after": time(artifacts.RELEASE_AFTER),
            "A build does so after": time(render.RELEASE_AFTER),
            "The first build of a spec shows as `Progressing` after": time(reporter.SLOW_BUILD),
            "A failed build is not reported while a parent may be about to delete its Kustomization, for up to": (
                f"{time(render.PARENT_WAIT)}, or `spec.timeout` once the parent has deferred that deletion"
            ),
            "The wait for a stage of CRDs, Namespaces or classes to become ready": time(apply.STAGE_TIMEOUT),
            "A dry-run or an apply of one object counts as slow after": time(slow_time.SLOW_OBJECT),
            "A dry-run ends once it has waited for slow refusals for": time(slow_time.LONGEST_REFUSALS),
            "`AwaitingTermination` becomes a warning after": time(termination.ALERT_AFTER),
            "A prune leaves a kind to its next try after": f"{failures.MOST_TIME_OUTS} time-outs",
            "Kustomizations count as deleted together if they are deleted within": (
                f"{time(finalize.STRAGGLER_WAIT)}, or {time(finalize.BRIEF_WAIT)} while a parent is pruning"
            ),
            "`kustos/drift: watch` corrects one object at once": f"{drift_watch.FREE_CORRECTIONS} times in a row",
            "Its pause after that": (
                f"{time(drift_watch.FIRST_PAUSE)}, doubling up to {time(drift_watch.LONGEST_PAUSE)}"
            ),
        },
        "The API server": {
            "A prune waits for an answer through another Kustomization's kubeconfig for": time(routes.PATIENCE),
            "It reads again where each kubeconfig leads after": time(routes.LIFETIME),
            "One request": time(transport.REQUEST_TIMEOUT),
            "The longest pause before a broken watch reconnects": time(watcher.LONGEST_BACKOFF),
            "The time between two audits of a kind other than a source": (
                f"One `--audit-interval` for each {watcher.OBJECTS_PER_INTERVAL:,} objects, "
                f"from one up to {watcher.MOST_INTERVALS}"
            ),
            "Kinds that stay watched in a cluster while nothing uses them": f"The {applied.ALWAYS_WATCHED} largest",
            "How long any other kind stays watched after its last use": time(applied.UNUSED_AFTER),
            "Requests in flight for the applies to a distant cluster": f"{pace.MOST_IN_FLIGHT}, shared between them",
            "The same, for all distant clusters together": f"{pace.MOST_IN_ALL}, though no apply gets fewer than 4",
            "One page of an audit's list": f"{watcher.METADATA_PAGE:,} objects",
        },
        "Status and Events": {
            "A condition's message, beyond which its middle is cut out": f"{status.LONGEST_MESSAGE:,} bytes",
            "The entries of `status.history`": f"{status.HISTORY_SIZE}",
            "An Event's message": size(event.MAX_MESSAGE_BYTES),
        },
    }
    tables = (
        f"## {title}\n\n| What | Limit |\n| --- | --- |\n"
        + "".join(f"| {what} | {it} |\n" for what, it in rows.items())
        for title, rows in sections.items()
    )
    return "\n".join([INTRODUCTION, *tables])


INTRODUCTION = """\
<!-- Made by `python docs/generate_limits.py` from the constants in the source. Edit those, or that script. -->

# Limits

These limits and waits are fixed. Those that a flag sets are in the [reference](reference.md). A few others stand where
they are explained: the waits of a [deletion](deletion.md), the time and memory of a [build](rendering.md#workers), the
[probes](operating.md#probes), the [queue of events](operating.md#events-and-notifications), and the
[cache of keys](secrets.md#what-is-cached).
"""

if __name__ == "__main__":
    Path(__file__).with_name("limits.md").write_text(limits())
