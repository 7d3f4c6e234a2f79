"""What is wrong with a source, if anything."""

import contextlib
import re

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import READY, SOURCE_GROUP
from kustos.api.refs import ObjectRef
from kustos.diagnose import advice
from kustos.diagnose.findings import Finding
from kustos.diagnose.reader import Reader
from kustos.diagnose.summary import Phase, Summary
from kustos.health import State
from kustos.health.view import UnreadableStatus, View
from kustos.kube.errors import KubeError, NoSuchKind


async def read_source(reader: Reader, kind: str, key: Key) -> Json | None:
    return await reader.find(await reader.cluster.discovery.find(SOURCE_GROUP, kind), key)


async def source_revision(reader: Reader, ks: Kustomization) -> str:
    """Returns the revision that the source is at. Empty if it has none, or the user may not read it."""
    with contextlib.suppress(KubeError):
        return View(await read_source(reader, *ks.source_key) or {}).text("status.artifact.revision")
    return ""


async def source_problem(reader: Reader, kind: str, key: Key) -> Finding | None:
    ref = ObjectRef(*key, SOURCE_GROUP, kind)
    try:
        source = await read_source(reader, kind, key)
    except NoSuchKind as error:
        return Finding.about(ref, State.NOT_FOUND, str(error), "Install source-controller and its CRDs.")
    except KubeError as error:
        return Finding.about(ref, State.UNKNOWN, str(error), "This command could not read it, so it may be fine.")
    if source is None:
        return Finding.about(ref, State.NOT_FOUND, "it does not exist", "Create it, or correct the reference to it.")
    summary = summarize_source(source)
    text = {
        Phase.SUSPENDED: f"Set its spec.suspend to false, so that it fetches again: {advice.kubectl_describe(ref)}",
        Phase.FAILED: advice.for_source(ref, summary.message),
        Phase.PROGRESSING: f"If this lasts, check that source-controller runs: {advice.kubectl_describe(ref)}",
    }.get(summary.phase)
    return Finding.about(ref, summary.phase, summary.message, text, reason=summary.reason) if text else None


def summarize_source(source: Json) -> Summary:
    view = View(source)
    if view.get("spec.suspend"):
        return Summary(Phase.SUSPENDED, "", "it is suspended, and fetches no new revisions")
    try:
        if failure := view.condition(READY, "False"):
            return Summary(Phase.FAILED, failure.reason, without_credentials(failure.message))
    except UnreadableStatus as error:
        return Summary(Phase.FAILED, "Unreadable", str(error))
    if revision := view.text("status.artifact.revision"):
        return Summary(Phase.READY, "", f"it is at {revision}")
    return Summary(Phase.PROGRESSING, "", "it has no artifact yet")


def without_credentials(text: str) -> str:
    """Removes the user and password from each URL in a text."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
