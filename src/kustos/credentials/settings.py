"""The flags that say which identities the controller may use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CredentialSettings:
    """What the operator decides about keys and identities. Empty names mean "not set"."""

    runtime_namespace: str = ""
    """Where `age_secret` and `vault_configmap` live."""
    age_secret: str = ""
    vault_configmap: str = ""
    object_level_identity: bool = False
    """The ObjectLevelWorkloadIdentity feature gate."""
    default_decryption_service_account: str = ""
    default_kubeconfig_service_account: str = ""
    token_cache_max_size: int = 100
    """Zero turns the cache off."""
    token_cache_max_duration: float = 3600.0
    """In seconds."""
