"""What can go wrong between us and an API server."""

import msgspec


class KubeError(Exception):
    @property
    def transient(self) -> bool:
        """Whether the same request may well succeed in a moment."""
        return isinstance(self.__cause__, KubeError) and self.__cause__.transient


class Unreachable(KubeError):
    """No answer came. The request may or may not have taken effect."""

    @property
    def transient(self) -> bool:
        return True

    @property
    def timed_out(self) -> bool:
        cause = self.__cause__
        return isinstance(cause, TimeoutError) or (isinstance(cause, Unreachable) and cause.timed_out)


class NoSuchKind(KubeError):
    """A fresh, complete discovery does not list the kind."""


class _Details(msgspec.Struct):
    name: str = ""
    kind: str = ""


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
        message = status.message or f"the API server answered {self.code} {status.reason}".strip()
        super().__init__(f"{message} ({hint})" if hint else message)

    @property
    def object_missing(self) -> bool:
        """A 404 that names no object is about the kind, or comes from a proxy."""
        return self.code == 404 and self.reason == "NotFound" and bool(self.subject)

    @property
    def transient(self) -> bool:
        # Admission webhooks fail with a 500 too, and those last.
        storage = self.code == 500 and (
            self.reason == "ServerTimeout" or str(self).startswith(("etcdserver", "rpc error"))
        )
        return storage or self.reason == "Conflict" or self.code in (429, 502, 503, 504)
