"""What can go wrong in the sandbox."""


class SandboxError(Exception):
    """The sandbox could not be set up or used. The message is meant for people."""


class RequestFailed(SandboxError):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status
