"""All that the page shows of one Kustomization. Of its objects that is names and health, never content."""

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.diagnose.objects import ObjectRow, inventory_of, observe
from kustos.diagnose.reader import Reader
from kustos.diagnose.summary import badges, summarize
from kustos.diagnose.why import explain
from kustos.kube.errors import KubeError

MOST_EVENTS = 100


async def detail_of(reader: Reader, key: Key) -> Json:
    try:
        ks = await reader.kustomization(key)
        return await _detail(reader, ks) if ks else {"error": "This Kustomization does not exist."}
    except KubeError as error:
        return {"error": str(error)}


async def _detail(reader: Reader, ks: Kustomization) -> Json:
    objects = await observe(reader, ks, inventory_of(ks))
    try:
        events, events_error = await reader.events(ks.key.namespace, ks.metadata.uid), ""
    except KubeError as error:
        events, events_error = [], str(error)
    kind, source = ks.source_key
    return {
        **msgspec.structs.asdict(summarize(ks)),
        "badges": badges(ks),
        "facts": {
            "Source": f"{kind}/{source}",
            "Path": ks.spec.path or ".",
            "Applied": ks.status.last_applied_revision,
            "Interval": ks.spec.interval,
            "ServiceAccount": ks.spec.service_account_name,
        },
        "explanation": await explain(reader, ks, objects, events),
        "objects": [ObjectRow.of(each) for each in sorted(objects, key=lambda each: each.healthy)],
        "history": ks.status.history,
        "events": events[:MOST_EVENTS],
        "eventsError": events_error,
    }
