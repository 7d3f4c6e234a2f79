class CredentialError(Exception):
    """An identity cannot be had, or a service will not take it."""


class ServiceUnreachable(CredentialError):
    """No answer came in time."""


class ServiceRefused(CredentialError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
