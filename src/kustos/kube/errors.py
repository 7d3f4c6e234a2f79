"""What can go wrong between us and an API server."""

import msgspec

from kustos.api.errors import ReconcileError

_TOO_LARGE = ("request is too large", "message larger than max")


class KubeError(Exception):
    """A request failed. A `transient` failure is one after which the same request may well succeed in a moment."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class Unreachable(KubeError):
    """The server gave no answer. The request may or may not have taken effect."""

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message, transient=True)
        self.timed_out = timed_out


class WriteRefused(KubeError):
    """A read-only transport was asked to change something. The request was not sent."""


class NoSuchKind(KubeError):
    """A fresh, complete discovery does not list the kind."""


class Cause(msgspec.Struct):
    """One of the reasons for which an object is invalid."""

    field: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    name: str = ""
    kind: str = ""
    causes: list[Cause] | None = None


class _Status(msgspec.Struct):
    message: str = ""
    reason: str = ""
    code: int = 0
    details: _Details | None = None


class ApiError(KubeError):
    """The server refused. The message may quote the request, secrets included."""

    def __init__(self, code: int, body: bytes, hint: str = "") -> None:
        try:
            status = msgspec.json.decode(body, type=_Status)
        except (msgspec.DecodeError, UnicodeDecodeError):
            status = _Status(body[:1000].decode(errors="replace").strip())
        self.code = code or status.code
        self.reason = status.reason
        self.subject = status.details.name if status.details else ""
        self.causes = (status.details and status.details.causes) or []
        message = status.message or f"the API server answered {self.code} {status.reason}".strip()
        self.too_large = self.code == 413 or (self.code == 500 and any(each in message for each in _TOO_LARGE))
        # Admission webhooks fail with a 500 too, and those last.
        storage = self.code == 500 and (
            self.reason == "ServerTimeout" or message.startswith(("etcdserver", "rpc error"))
        )
        transient = storage or self.reason == "Conflict" or self.code in (429, 502, 503, 504)
        super().__init__(f"{message} ({hint})" if hint else message, transient=transient and not self.too_large)

    @property
    def object_missing(self) -> bool:
        """A 404 that names no object is about the kind, or comes from a proxy."""
        return self.code == 404 and self.reason == "NotFound" and bool(self.subject)


def is_missing(error: BaseException | None) -> bool:
    """Whether the server said that the very object asked for, or its namespace, does not exist."""
    return isinstance(error, ApiError) and error.object_missing


def is_outage(error: BaseException | None) -> bool:
    """Whether the server or a webhook failed to judge a request, as opposed to refusing it.

    That goes for an error that was raised from such a failure too.
    """
    if not isinstance(error, ApiError):
        return isinstance(error, KubeError | ReconcileError) and (error.transient or is_outage(error.__cause__))
    # An apply that does not fit the kind's schema gets a 500 too.
    broke = error.code >= 500 and not error.too_large and "typed patch object" not in str(error)
    return broke or error.transient or error.code == 401


def has_code(error: Exception | None, *codes: int) -> bool:
    return isinstance(error, ApiError) and error.code in codes
