"""One thing that happened to a Kustomization."""

import msgspec
from msgspec import Struct

from kustos.api.meta import timestamp

# A Kustomization's annotations under this prefix go into the metadata of its events.
ANNOTATION_PREFIX = "event.toolkit.fluxcd.io/"
# notification-controller refuses a body of 3 MiB, and etcd an object of 1.5 MiB.
MAX_MESSAGE_BYTES = 1 << 20
_CUT_MARK = "\n... (truncated)"


class Event(Struct, frozen=True):
    involved: dict[str, str]  # A core/v1 ObjectReference.
    is_error: bool
    reason: str
    message: str
    metadata: dict[str, str]
    time: float

    @property
    def subject(self) -> str:
        return self.involved["uid"]

    @property
    def timestamp(self) -> str:
        return timestamp(self.time)

    @property
    def size(self) -> int:
        """Roughly the bytes of memory that it holds."""
        return 1024 + len(self.message) + sum(map(len, self.metadata.values()))


def fit_message(message: str) -> str:
    """Returns the message as valid text that is small enough once it is JSON."""
    message = message.encode(errors="replace").decode()
    while (size := len(msgspec.json.encode(message))) > MAX_MESSAGE_BYTES:
        message = message[: len(message) * MAX_MESSAGE_BYTES // size - 2 * len(_CUT_MARK)] + _CUT_MARK
    return message
