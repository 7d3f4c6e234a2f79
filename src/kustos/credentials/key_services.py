"""Answer one reconciliation's requests for the data keys that only a key service can open."""

import math
from collections.abc import Hashable

from kustos.api.masking import Masker
from kustos.api.meta import Key
from kustos.credentials import aws, azure, gcp, vault
from kustos.credentials.cache import Expiring, ExpiringCache
from kustos.credentials.errors import CredentialError, ServiceUnreachable
from kustos.credentials.identity import Identity
from kustos.credentials.key_material import KeyMaterial
from kustos.credentials.retry import RETRIES, with_retries
from kustos.sops import WrappedKey

_LONGEST_ANSWER = 33  # a data key, or a share of one
_LONGEST_MESSAGE = 1000


class KeyServices:
    def __init__(
        self,
        identity: Identity,
        material: KeyMaterial,
        vault_config: Key | None,
        answers: ExpiringCache,
        scope: Hashable,
    ) -> None:
        """Serves one reconciliation. Only those with the same `scope` share answers."""
        self._identity = identity
        self._material = material
        self._vault_config = vault_config
        self._answers = answers
        self._scope = scope
        self._unreachable: dict[str, str] = {}
        self._retried_in_vain: set[str] = set()

    async def unwrap(self, key: WrappedKey) -> bytes:
        """Has a key service decrypt a data key. A service that is down costs one wait, however many files name it."""

        async def fetch() -> Expiring[bytes]:
            if problem := self._unreachable.get(key.recipient):
                raise ServiceUnreachable(problem)
            retries = vault.retries() if key.service == "hc_vault" else RETRIES
            answer = await with_retries(
                lambda: self._ask(key), 0 if key.recipient in self._retried_in_vain else retries
            )
            if len(answer) > _LONGEST_ANSWER:
                raise CredentialError("the answer is not a data key")
            return Expiring(answer, math.inf)

        try:
            return (await self._answers.get((self._scope, key), fetch)).value
        except CredentialError as error:
            problem = Masker(self._material.secrets).mask(str(error))[:_LONGEST_MESSAGE]
            if error.transient:
                self._retried_in_vain.add(key.recipient)
            if isinstance(error, ServiceUnreachable):
                self._unreachable[key.recipient] = problem
            raise CredentialError(problem) from None

    async def _ask(self, key: WrappedKey) -> bytes:
        identity, material = self._identity, self._material
        match key.service:
            case "hc_vault":
                return await vault.unwrap(key, identity, material.vault_token, self._vault_config)
            case "kms":
                return await aws.unwrap(key, identity, material.aws)
            case "gcp_kms":
                return await gcp.unwrap(key, identity, material.gcp)
            case "azure_kv":
                return await azure.unwrap(key, identity, material.azure)
        raise CredentialError("this key service is not supported")
