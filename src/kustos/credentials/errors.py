"""Failures to get an identity, or to use one."""


class CredentialError(Exception):
    """An identity cannot be had, or a service will not take it."""

    transient = False
    """Whether the same request may well succeed in a moment."""


class ServiceUnreachable(CredentialError):
    """A service gave no answer in time."""

    transient = True


class ServiceRefused(CredentialError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        # 412 comes from a Vault replica that has not yet seen the token.
        self.transient = status in (412, 429) or status >= 500
