"""What can go wrong with the local cluster."""


class LocalClusterError(Exception):
    """The local cluster could not be set up or used. The message is meant for people."""


class RequestFailed(LocalClusterError):
    """The API server refused a request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} (HTTP {status})")
        self.status = status
