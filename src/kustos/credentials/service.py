"""What the reconciler asks for: a Kustomization's keys, and the way to its remote cluster."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
from cachetools import LRUCache

from kustos.api.errors import FeatureGateDisabled, ReconcileError
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.api.names import REQUESTED_AT
from kustos.credentials.cache import ExpiringCache
from kustos.credentials.errors import CredentialError
from kustos.credentials.identity import Identity
from kustos.credentials.key_material import KeyMaterial, read_entries
from kustos.credentials.key_services import KeyServices
from kustos.credentials.own_age_keys import own_age_keys
from kustos.credentials.remote_cluster import RemoteCluster
from kustos.credentials.settings import CredentialSettings
from kustos.credentials.target import Target
from kustos.kube.client import Client
from kustos.kube.config import ClusterConfig
from kustos.kube.errors import KubeError
from kustos.kube.resource import CONFIG_MAPS
from kustos.sops import Keyring, WrappedKey

ANSWERS_LAST = 300.0
"""Seconds for which a key service's answer is reused, and so how long a revoked key may still work."""

_NEEDS_GATE = "needs the controller to run with --feature-gates=ObjectLevelWorkloadIdentity=true"
_MAX_ANSWERS = 10_000
_MAX_REMOTE_CLUSTERS = 1000


@dataclass(frozen=True)
class Decryption:
    keys: Keyring | None = None
    """None where the Kustomization does not decrypt."""
    unwrap: Callable[[WrappedKey], Awaitable[bytes]] | None = None
    secret_values: list[str] = field(default_factory=list, repr=False)


class Credentials:
    def __init__(self, client: Client, settings: CredentialSettings) -> None:
        self._client = client
        self._settings = settings
        self._tokens = ExpiringCache(settings.token_cache_max_size, settings.token_cache_max_duration)
        self._answers = ExpiringCache(_MAX_ANSWERS, ANSWERS_LAST)
        self._remote_clusters: LRUCache[tuple[str, Target], RemoteCluster] = LRUCache(_MAX_REMOTE_CLUSTERS)

    def check(self, ks: Kustomization) -> None:
        spec = ks.spec.decryption
        if spec and spec.service_account_name and not self._settings.object_level_identity:
            raise FeatureGateDisabled(f"spec.decryption.serviceAccountName {_NEEDS_GATE}")

    async def decryption(self, ks: Kustomization) -> Decryption:
        """Reads the keys afresh. Key services are called only through `unwrap`. Raises BuildFailed."""
        spec, namespace = ks.spec.decryption, ks.metadata.namespace
        if spec is None or spec.provider != "sops":
            return Decryption()
        self.check(ks)
        material, entries = KeyMaterial(), {}
        if secret := Key(namespace, spec.secret_ref.name) if spec.secret_ref else self._ours(self._settings.age_secret):
            entries = await read_entries(self._client, secret, age_only=not spec.secret_ref)
            material.add(entries, f"the decryption Secret '{secret}'")
        age = Keyring(age=tuple(material.age)) if material.age else own_age_keys()

        account_name = spec.service_account_name or self._settings.default_decryption_service_account
        credentials_id = hashlib.sha256(msgspec.json.encode([namespace, account_name, sorted(entries.items())]))
        keys = msgspec.structs.replace(age, pgp=tuple(material.pgp), credentials_id=credentials_id.hexdigest())
        # Whoever asks for a reconciliation expects a revoked key to fail at once.
        scope = (ks.metadata.uid, ks.metadata.generation, ks.metadata.annotation(REQUESTED_AT), keys.credentials_id)
        identity = Identity(self._client, self._tokens, namespace, account_name)
        services = KeyServices(identity, material, self._ours(self._settings.vault_configmap), self._answers, scope)
        return Decryption(keys, services.unwrap, material.secrets)

    async def cluster_config(self, ks: Kustomization) -> ClusterConfig:
        """Returns the connection for `kubeConfig.configMapRef`.

        The same object comes back while only the token has changed.
        """
        reference = ks.spec.kube_config and ks.spec.kube_config.config_map_ref
        if not reference:
            raise ValueError("the Kustomization has no kubeConfig.configMapRef")
        key = Key(ks.metadata.namespace, reference.name)
        try:
            data = (await self._client.get(CONFIG_MAPS, key)).get("data") or {}
            target = Target.of(data, self._settings.default_kubeconfig_service_account)
            if target.account_name and not self._settings.object_level_identity:
                raise CredentialError(f"serviceAccountName {_NEEDS_GATE}")
            return await self._remote_cluster(key.namespace, target).config()
        except (CredentialError, KubeError) as error:
            raise ReconcileError(f"failed to get access to the cluster of ConfigMap '{key}': {error}") from None

    def _ours(self, name: str) -> Key | None:
        namespace = self._settings.runtime_namespace
        return Key(namespace, name) if namespace and name else None

    def _remote_cluster(self, namespace: str, target: Target) -> RemoteCluster:
        def new_identity() -> Identity:
            return Identity(self._client, self._tokens, namespace, target.account_name)

        key = (namespace, target)
        if key not in self._remote_clusters:
            self._remote_clusters[key] = RemoteCluster(target, new_identity, self._tokens)
        return self._remote_clusters[key]
