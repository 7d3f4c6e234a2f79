"""A prune that exceeds its limit, as status records it.

The held objects are the last entries of the inventory, and the Ready message gives their number and a token
for the set. So the set can be read back whole, although a long message is cut.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence

from kustos.api.extensions import PruneLimit
from kustos.api.kustomization import Kustomization
from kustos.api.names import READY, Reason
from kustos.api.refs import ObjectRef

# In the metadata of a history entry, where a share is the limit.
SETTLED_SIZE = "pruneLimitOutOf"

_HEADLINE = re.compile(r"pruning (\d+) of (\d+) objects is held, .*? \(set ([0-9a-f]+)\)")


def approval_token(uid: str, refs: Iterable[ObjectRef]) -> str:
    """Names one exact set of deletions by one Kustomization."""
    return hashlib.sha256("\n".join([uid, *sorted(ref.id for ref in refs)]).encode()).hexdigest()[:16]


def held_message(ks: Kustomization, refs: Sequence[ObjectRef], out_of: int, limit: PruneLimit, unread: int = 0) -> str:
    command = f"kustos approve {ks.metadata.name} -n {ks.metadata.namespace}"
    headline = (
        f"pruning {len(refs)} of {out_of} objects is held, since the prune limit is {limit}; "
        f"`{command}` allows it (set {approval_token(ks.metadata.uid, refs)})"
    )
    if unread:
        headline += f". {unread} more could not be read, and count towards the limit"
    return "\n".join([headline, *map(str, refs)])


def held_prune(ks: Kustomization) -> list[ObjectRef]:
    """Empty unless a prune is held."""
    headline = _headline(ks)
    if not headline:
        return []
    try:
        refs = [ObjectRef.parse(entry.id) for entry in ks.status.entries[-int(headline[1]) :]]
    except ValueError:
        return []
    return refs if approval_token(ks.metadata.uid, refs) == headline[3] else []


def held_out_of(ks: Kustomization) -> int | None:
    """The size of the inventory before the held revision added to it."""
    headline = _headline(ks)
    return int(headline[2]) if headline else None


def settled_size(ks: Kustomization) -> int:
    """The size of the inventory before any revision that is not yet pruned added to it, as far as status tells."""
    size = len(ks.status.entries)
    recorded = (ks.status.history[0].metadata or {}).get(SETTLED_SIZE, "") if ks.status.history else ""
    return held_out_of(ks) or (min(int(recorded), size) if re.fullmatch("[0-9]{1,9}", recorded) else size)


def _headline(ks: Kustomization) -> re.Match[str] | None:
    ready = ks.status.condition(READY)
    return _HEADLINE.match(ready.message) if ready and ready.reason == Reason.PRUNE_FAILED else None
