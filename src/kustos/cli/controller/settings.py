"""From the controller's arguments and environment to its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kustos.cli.controller.flags import FLAGS, GATES, SIGNED_DURATION
from kustos.cli.controller.parser import parse_flags
from kustos.controller.manager.options import ProcessOptions
from kustos.controller.settings import Settings
from kustos.controller.telemetry import logs
from kustos.credentials import CredentialSettings
from kustos.kube.lease import LeaseTimes


class InvalidSettings(Exception):
    """The flags are well formed, and cannot be obeyed."""


@dataclass(frozen=True)
class Invocation:
    settings: Settings
    options: ProcessOptions
    kubeconfig: Path | None
    log_level: str
    log_encoding: str
    # Mistakes that upstream lets pass in silence. A Deployment that has one must still start after the swap.
    warnings: list[str]


def interpret(arguments: Sequence[str], environment: Mapping[str, str]) -> Invocation:
    """Turns the controller's arguments and environment into its settings. Raises FlagError or InvalidSettings."""
    flags, others = parse_flags(FLAGS, arguments)
    gates = {name: gate.default for name, gate in GATES.items()}
    for given in flags["feature-gates"]:
        gates |= given
    warnings = [f"ignoring the argument {other!r}; a boolean's value goes after '='" for other in others]
    warnings += _replace_unusable_values(flags)
    _check(flags, gates)

    namespace = environment.get("RUNTIME_NAMESPACE", "")
    if not flags["watch-all-namespaces"] and not namespace:
        warnings.append("watching all namespaces: --watch-all-namespaces=false needs RUNTIME_NAMESPACE")
    is_ssa_given = any(each.partition("=")[0] == "--concurrent-ssa" for each in arguments)
    return Invocation(
        settings=replace(_settings(flags, gates, namespace), adaptive_ssa=not is_ssa_given),
        options=ProcessOptions(
            metrics_address=flags["metrics-addr"],
            health_address=flags["health-addr"],
            events_addr=flags["events-addr"],
            leader_election=flags["enable-leader-election"] and not flags["shadow"],
            shadow=flags["shadow"],
            release_on_exit=flags["leader-election-release-on-cancel"],
            lease_times=_lease_times(flags),
        ),
        kubeconfig=Path(flags["kubeconfig"]) if flags["kubeconfig"] else None,
        log_level=flags["log-level"],
        log_encoding=flags["log-encoding"],
        warnings=warnings,
    )


def _replace_unusable_values(flags: dict[str, Any]) -> list[str]:
    """Puts the default in place of each value that is of no use, but that upstream starts with. Returns warnings."""
    warnings = []
    for name, choices, default in (("log-level", logs.LEVELS, "info"), ("log-encoding", logs.ENCODINGS, "json")):
        if flags[name] not in choices:
            warnings.append(f"using --{name}={default}: {flags[name]!r} is not one of {', '.join(choices)}")
            flags[name] = default
    for flag in FLAGS:
        if flag.value is SIGNED_DURATION and flags[flag.name] < 0:
            warnings.append(f"using --{flag.name}={flag.default}: a duration may not be negative")
            flags[flag.name] = flag.value.parse(flag.default)
    if flags["events-addr"] and not _is_http_url(flags["events-addr"]):
        warnings.append("sending no notifications: --events-addr is not an http or https URL")
        flags["events-addr"] = ""
    return warnings


def _is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _check(flags: dict[str, Any], gates: dict[str, bool]) -> None:
    if unknown := sorted(gates.keys() - GATES.keys()):
        raise InvalidSettings(f"feature-gate '{unknown[0]}' not supported; the gates are {', '.join(GATES)}")
    for name in ("default-decryption-service-account", "default-kubeconfig-service-account"):
        if flags[name] and not gates["ObjectLevelWorkloadIdentity"]:
            raise InvalidSettings(f"--{name} needs --feature-gates=ObjectLevelWorkloadIdentity=true")
    if not 0 <= flags["interval-jitter-percentage"] < 100:
        raise InvalidSettings("--interval-jitter-percentage must be from 0 to 99")
    if flags["audit-interval"] == 0:
        raise InvalidSettings("--audit-interval must be more than 0")
    times = _lease_times(flags)
    if flags["enable-leader-election"] and not times.duration > times.renew_deadline > 1.2 * times.retry_period > 0:
        raise InvalidSettings(
            "--leader-election-lease-duration must be longer than --leader-election-renew-deadline, "
            "and that longer than 1.2 times --leader-election-retry-period, which may not be 0"
        )


def _lease_times(flags: dict[str, Any]) -> LeaseTimes:
    return LeaseTimes(
        duration=flags["leader-election-lease-duration"],
        renew_deadline=flags["leader-election-renew-deadline"],
        retry_period=flags["leader-election-retry-period"],
    )


def _settings(flags: dict[str, Any], gates: dict[str, bool], namespace: str) -> Settings:
    return Settings(
        runtime_namespace=namespace,
        watch_namespace="" if flags["watch-all-namespaces"] else namespace,
        watch_selector=flags["watch-label-selector"],
        watch_configs=not gates["DisableConfigWatchers"],
        watch_configs_selector=flags["watch-configs-label-selector"],
        concurrent=max(1, flags["concurrent"]),
        concurrent_ssa=max(1, flags["concurrent-ssa"]),
        http_retries=max(0, flags["http-retry"]),
        requeue_dependency=flags["requeue-dependency"],
        min_retry_delay=flags["min-retry-delay"],
        max_retry_delay=flags["max-retry-delay"],
        interval_jitter=flags["interval-jitter-percentage"] / 100,
        audit_interval=flags["audit-interval"],
        verify_interval=flags["verify-interval"],
        default_service_account=flags["default-service-account"],
        no_cross_namespace_refs=flags["no-cross-namespace-refs"],
        no_remote_bases=flags["no-remote-bases"],
        insecure_kubeconfig_exec=flags["insecure-kubeconfig-exec"],
        insecure_kubeconfig_tls=flags["insecure-kubeconfig-tls"],
        override_managers=tuple(flags["override-manager"]),
        custom_stage_kinds=flags["custom-apply-stage-kinds"],
        credentials=CredentialSettings(
            runtime_namespace=namespace,
            age_secret=flags["sops-age-secret"],
            vault_configmap=flags["sops-vault-configmap"],
            object_level_identity=gates["ObjectLevelWorkloadIdentity"],
            default_decryption_service_account=flags["default-decryption-service-account"],
            default_kubeconfig_service_account=flags["default-kubeconfig-service-account"],
            token_cache_max_size=max(0, flags["token-cache-max-size"]),
            token_cache_max_duration=flags["token-cache-max-duration"],
        ),
        additive_dependency_check=gates["AdditiveCELDependencyCheck"],
        cancel_health_checks=gates["CancelHealthCheckOnNewRevision"],
        direct_source_fetch=gates["DirectSourceFetch"],
        external_artifacts=gates["ExternalArtifact"],
        fail_fast=not gates["DisableFailFastBehavior"],
        group_change_log=gates["GroupChangeLog"],
        migrate_api_version=gates["MigrateAPIVersion"],
        strict_substitutions=gates["StrictPostBuildSubstitutions"],
        prune_limit=flags["prune-limit"],
        protected_kinds=flags["protect"],
        keep_revisions=flags["keep-revisions"],
        plugins=dict(flags["allow-kustomize-plugin"]),
        enable_helm=flags["enable-helm"],
    )
