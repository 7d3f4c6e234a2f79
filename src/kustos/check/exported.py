"""What `kubectl get` leaves in a manifest. It ties the manifest to one cluster, so the local server cannot judge it."""

from collections.abc import Iterator

from kustos.api.objects import Mark
from kustos.check.items import Item
from kustos.check.verdict import Outcome, Verdict

EXPORTED_FIELDS = {
    "uid": (Outcome.WARNING, "it applies only while the cluster has the very object that was exported"),
    "resourceVersion": (Outcome.FINDING, "each apply is refused once the object has another one"),
}


def judge_exported(item: Item) -> Iterator[Verdict]:
    if item.release or item.rendered.marks & (Mark.IGNORE | Mark.IF_NOT_PRESENT):
        return
    metadata = item.rendered.decode()["metadata"]
    for name, (outcome, text) in EXPORTED_FIELDS.items():
        if metadata.get(name):
            yield Verdict(outcome, "exported", f"metadata.{name}: {text}; leave it out", ("metadata", name))
