"""The reads or deletes of one prune that failed."""

from collections.abc import Iterable
from typing import NamedTuple

from kustos.api.errors import PruneFailed
from kustos.api.refs import ObjectRef
from kustos.kube.client import TenantClient
from kustos.kube.errors import KubeError, Unreachable, is_outage

# For each kind, in one prune.
MOST_TIME_OUTS = 8


class Failure(NamedTuple):
    message: str
    transient: bool = False
    outage: bool = False


def as_error(failures: Iterable[Failure]) -> PruneFailed | None:
    """Reports failures together. The error is transient if any of them is, so that those are retried early."""
    ordered = sorted(failures)
    if not ordered:
        return None
    message = "delete failed, errors: " + "\n".join(each.message for each in ordered)
    return PruneFailed(
        message, transient=any(each.transient for each in ordered), inconclusive=any(each.outage for each in ordered)
    )


class Failures:
    """Collects failures, and ends the asking once the server or a kind's webhook has fallen silent."""

    def __init__(self, client: TenantClient) -> None:
        self.by_entry: dict[str, Failure] = {}
        self._client = client
        self._unreachable: Unreachable | None = None
        self._time_outs: dict[tuple[str, str], list[Unreachable]] = {}

    def require_hope(self, ref: ObjectRef) -> None:
        """Raises the earlier error where each remaining object would cost a time-out of its own."""
        if self._unreachable:
            raise self._unreachable
        if len(time_outs := self._time_outs.get(ref.group_kind, [])) >= MOST_TIME_OUTS:
            raise time_outs[-1]

    async def add(self, entry: str, ref: ObjectRef, verb: str, error: KubeError, cause: str = "") -> None:
        """Notes a failure. `cause` is the error's text, where that had to be masked."""
        self.by_entry[entry] = Failure(f"{ref} {verb} failed: {cause or error}", error.transient, is_outage(error))
        time_outs = self._time_outs.setdefault(ref.group_kind, [])
        if not isinstance(error, Unreachable) or self._unreachable or error in time_outs:
            return
        if error.timed_out:
            time_outs.append(error)
        # The others are given up only if the server answers nothing else either.
        try:
            await self._client.discovery.refresh()
        except KubeError as failure:
            if isinstance(failure, Unreachable):
                self._unreachable = error
