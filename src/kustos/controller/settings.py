"""What an operator can set. Durations are in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kustos.api.extensions import Kinds, PruneLimit
from kustos.api.kustomization import Kustomization
from kustos.api.masking import Masker
from kustos.apply.change import ApplyOptions
from kustos.credentials import CredentialSettings
from kustos.prune.gather import PruneOptions


@dataclass(frozen=True)
class Settings:
    runtime_namespace: str = ""
    # Empty for all namespaces.
    watch_namespace: str = ""
    watch_selector: str = ""
    watch_configs: bool = True
    watch_configs_selector: str = "reconcile.fluxcd.io/watch=Enabled"

    concurrent: int = 4
    concurrent_ssa: int = 4
    # Whether an apply may have more or fewer requests in flight than `concurrent_ssa`, to suit the server.
    adaptive_ssa: bool = True
    http_retries: int = 9
    requeue_dependency: float = 30.0
    min_retry_delay: float = 0.75
    max_retry_delay: float = 900.0
    interval_jitter: float = 0.05
    audit_interval: float = 60.0
    verify_interval: float = 3600.0

    default_service_account: str = ""
    no_cross_namespace_refs: bool = False
    no_remote_bases: bool = False
    insecure_kubeconfig_exec: bool = False
    insecure_kubeconfig_tls: bool = False
    override_managers: tuple[str, ...] = ()
    # Pairs of group and kind.
    custom_stage_kinds: frozenset[tuple[str, str]] = frozenset()
    credentials: CredentialSettings = field(default_factory=CredentialSettings)

    additive_dependency_check: bool = False
    cancel_health_checks: bool = True
    direct_source_fetch: bool = False
    external_artifacts: bool = False
    fail_fast: bool = True
    group_change_log: bool = False
    migrate_api_version: bool = False
    strict_substitutions: bool = True

    prune_limit: PruneLimit | None = None
    protected_kinds: Kinds = ()
    keep_revisions: int = 0
    plugins: Mapping[str, str] = field(default_factory=dict)
    enable_helm: bool = False

    def apply_options(self, ks: Kustomization, masker: Masker) -> ApplyOptions:
        return ApplyOptions(
            ks.spec.force,
            self.override_managers,
            self.custom_stage_kinds,
            self.migrate_api_version,
            self.concurrent_ssa,
            masker,
            self.adaptive_ssa,
        )

    @property
    def prune_options(self) -> PruneOptions:
        return PruneOptions(
            self.runtime_namespace,
            self.default_service_account,
            self.prune_limit,
            self.concurrent_ssa,
            self.protected_kinds,
        )
