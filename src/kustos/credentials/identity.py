"""Who a Kustomization is to the world outside: one of its namespace's ServiceAccounts, or else the controller."""

import re
from collections.abc import Awaitable, Callable, Hashable, Sequence
from datetime import datetime
from typing import TypeVar

import msgspec

from kustos.api.meta import Key, ObjectMeta
from kustos.credentials.cache import Expiring, ExpiringCache
from kustos.credentials.errors import CredentialError
from kustos.credentials.http import text_at
from kustos.credentials.sdk import call_sdk
from kustos.kube.client import Client
from kustos.kube.errors import KubeError
from kustos.kube.resource import SERVICE_ACCOUNTS, Resource

_SELF_REVIEWS = Resource("authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)

T = TypeVar("T")


class Identity:
    """Serves one reconciliation. It reads the ServiceAccount only when a token is wanted, since most need none."""

    def __init__(self, client: Client, tokens: ExpiringCache, namespace: str, account_name: str) -> None:
        self.client = client
        self.namespace = namespace
        self.account_name = account_name
        self._tokens = tokens
        self._account: ObjectMeta | None = None
        self._used: set[Hashable] = set()

    def without_account(self) -> "Identity":
        """Returns the identity for a tenant's own credentials, which work whether or not the ServiceAccount exists."""
        return Identity(self.client, self._tokens, self.namespace, "")

    async def account(self) -> ObjectMeta | None:
        """Returns the ServiceAccount's metadata, or None where the controller's own identity is used."""
        if self.account_name and self._account is None:
            key = Key(self.namespace, self.account_name)
            try:
                found = await self.client.get(SERVICE_ACCOUNTS, key)
            except KubeError as error:
                raise CredentialError(f"cannot read ServiceAccount '{key}': {error}") from None
            self._account = msgspec.convert(found["metadata"], ObjectMeta)
        return self._account

    async def cached(self, purpose: Hashable, fetch: Callable[[], Awaitable[Expiring[T]]]) -> Expiring[T]:
        """Returns a token of this identity. It is not reused once the account is replaced or annotated otherwise."""
        account = await self.account()
        owner = account and (account.uid, frozenset((account.annotations or {}).items()))
        key = (self.namespace, owner, purpose)
        self._used.add(key)
        return await self._tokens.get(key, fetch)

    def forget_tokens(self) -> None:
        while self._used:
            self._tokens.forget(self._used.pop())

    async def call_sdk(self, extra: str, what: str, call: Callable[[], T]) -> T:
        return await call_sdk(extra, self.namespace, what, call)

    async def account_key(self) -> Key:
        if self.account_name:
            return Key(self.namespace, self.account_name)
        review = {"apiVersion": _SELF_REVIEWS.api_version, "kind": _SELF_REVIEWS.kind}
        try:
            user = text_at(await self.client.create(_SELF_REVIEWS, "", review), "status", "userInfo", "username")
        except KubeError as error:
            raise CredentialError(f"cannot find out the controller's ServiceAccount: {error}") from None
        match user.split(":"):
            case ["system", "serviceaccount", namespace, name]:
                return Key(namespace, name)
        raise CredentialError(f"the controller runs as '{user}', which is not a service account")

    async def kubernetes_token(self, audiences: Sequence[str]) -> Expiring[str]:
        """Returns a new token of the ServiceAccount, good for these audiences alone."""
        key = await self.account_key()
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"audiences": audiences}}
        try:
            answer = await self.client.request("POST", SERVICE_ACCOUNTS.path(*key, "token"), body=request)
        except KubeError as error:
            raise CredentialError(f"cannot get a token for ServiceAccount '{key}': {error}") from None
        issued = msgspec.json.decode(answer)
        expires = datetime.fromisoformat(text_at(issued, "status", "expirationTimestamp"))
        return Expiring(text_at(issued, "status", "token"), expires.timestamp())


def annotation(account: ObjectMeta, name: str, pattern: str, *, optional: bool = False) -> str:
    value = account.annotation(name) or ""
    if (value or not optional) and not re.fullmatch(pattern, value):
        found = f"it is '{value}'" if value else "it has none"
        raise CredentialError(
            f"ServiceAccount '{account.key}' needs an annotation {name} that matches {pattern}, but {found}"
        )
    return value
