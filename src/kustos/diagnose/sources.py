"""What is wrong with a source, if anything."""

from kustos.api.meta import Json, Key
from kustos.api.names import READY, SOURCE_GROUP
from kustos.api.refs import ObjectRef
from kustos.diagnose import advice
from kustos.diagnose.findings import Finding
from kustos.diagnose.reader import Reader
from kustos.diagnose.summary import Phase
from kustos.health import State
from kustos.health.view import View
from kustos.kube.errors import KubeError, NoSuchKind


async def read_source(reader: Reader, kind: str, key: Key) -> Json | None:
    return await reader.find(await reader.cluster.discovery.find(SOURCE_GROUP, kind), key)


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
    view = View(source)
    if (source.get("spec") or {}).get("suspend"):
        text = f"Set its spec.suspend to false, so that it fetches again: {advice.kubectl_describe(ref)}"
        return Finding.about(ref, Phase.SUSPENDED, "it is suspended, and fetches no new revisions", text)
    if failure := view.condition(READY, "False"):
        text = advice.for_source(ref, failure.message)
        return Finding.about(ref, Phase.FAILED, failure.message, text, reason=failure.reason)
    if not view.text("status.artifact.revision"):
        text = f"If this lasts, check that source-controller runs: {advice.kubectl_describe(ref)}"
        return Finding.about(ref, Phase.PROGRESSING, "it has no artifact yet", text)
    return None
