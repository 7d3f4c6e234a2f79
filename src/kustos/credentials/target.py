"""A remote cluster as a `kubeConfig.configMapRef` describes it."""

from typing import NamedTuple

from yarl import URL

from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError


class Target(NamedTuple):
    provider: str
    cluster: str
    """The cloud's name for it."""
    address: str
    authority: bytes
    account_name: str
    audiences: tuple[str, ...]

    @classmethod
    def of(cls, data: dict[str, str], default_account: str) -> "Target":
        return cls(
            provider=data.get("provider", ""),
            cluster=data.get("cluster", ""),
            address=data.get("address", ""),
            authority=data.get("ca.crt", "").encode(),
            account_name=data.get("serviceAccountName") or default_account,
            audiences=tuple(filter(None, map(str.strip, data.get("audiences", "").splitlines()))),
        )

    @property
    def is_located(self) -> bool:
        """Whether there is no need to ask the cloud where the cluster is."""
        return bool(self.address and self.authority)


class Access(NamedTuple):
    address: str
    authority: bytes
    token: str

    def __repr__(self) -> str:
        return f"Access({self.address})"


def access(target: Target, token: Expiring[str], address: str = "", authority: bytes = b"") -> Expiring[Access]:
    """Returns the access to a cluster. What the ConfigMap says goes before what the cloud does."""
    found = Access(canonical_address(target.address or address), target.authority or authority, token.value)
    return Expiring(found, token.expires)


def canonical_address(address: str) -> str:
    """Normalises a cluster's address.

    It must be HTTPS, since a bearer token goes there. A path is kept, for clusters behind a proxy.
    """
    try:
        url = URL(address if "://" in address else f"https://{address}")
        valid = url.scheme == "https" and bool(url.host) and not url.user
    except ValueError:
        valid = False
    if not valid:
        raise CredentialError(f"a token is sent only over HTTPS, and '{address}' is not the HTTPS address of a host")
    return str(url.origin()) + url.raw_path.rstrip("/")
