"""Every flag and feature gate of the controller. The help and the reference are made from these tables."""

import re
from typing import NamedTuple

from kustos.api.duration import parse_duration
from kustos.api.extensions import PruneLimit, parse_kept_count, parse_kinds
from kustos.cli.controller.parser import BOOL, DURATION, FLOAT, INT, STRING, Flag, Value, parse_bool
from kustos.controller.manager.options import Address


class Gate(NamedTuple):
    default: bool
    help: str


GATES = {
    "AdditiveCELDependencyCheck": Gate(
        False, "A `readyExpr` adds to the usual readiness check instead of replacing it."
    ),
    "CacheSecretsAndConfigMaps": Gate(False, "Needless: their contents are never held in a cluster-wide cache."),
    "CancelHealthCheckOnNewRevision": Gate(True, "A new revision ends a health wait. Off by default upstream."),
    "DirectSourceFetch": Gate(
        False, "Read the source from the API server on every reconciliation, not from the watch."
    ),
    "DisableConfigWatchers": Gate(False, "Do not watch labelled ConfigMaps and Secrets."),
    "DisableFailFastBehavior": Gate(False, "Wait out the timeout even when an object has failed."),
    "DisableStatusPollerCache": Gate(True, "Needless: there is no status poller."),
    "ExternalArtifact": Gate(False, "Allow ExternalArtifact sources."),
    "GroupChangeLog": Gate(False, "Log changed objects grouped by action."),
    "MigrateAPIVersion": Gate(False, "Move an object's managed fields to the API version that is being applied."),
    "ObjectLevelWorkloadIdentity": Gate(False, "Let a Kustomization's ServiceAccount be its cloud identity."),
    "StrictPostBuildSubstitutions": Gate(True, "Fail on a variable that has neither a value nor a default."),
}

_LABEL_VALUE = r"(?:[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?)"
_LABEL_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?{_LABEL_VALUE}"
_LABEL_SET = rf"\( *{_LABEL_VALUE}?(?: *, *{_LABEL_VALUE}?)* *\)"
_LABEL_TEST = rf" *(?:==?|!=) *{_LABEL_VALUE}?| +(?:not)?in *{_LABEL_SET}| *[<>] *[0-9]+"
_REQUIREMENT = rf" *(?:! *{_LABEL_KEY}|{_LABEL_KEY}(?:{_LABEL_TEST})?) *"


def _selector(text: str) -> str:
    if text and not re.fullmatch(rf"{_REQUIREMENT}(?:,{_REQUIREMENT})*", text, re.ASCII):
        raise ValueError("expected a label selector, such as 'sharding.fluxcd.io/key=shard1' or '!key'")
    return text


def _address(text: str) -> Address | None:
    if text in ("", "0"):
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise ValueError("expected HOST:PORT, :PORT, or 0 for none")
    return Address(host.strip("[]"), int(port))


def _gates(text: str) -> dict[str, bool]:
    gates = {}
    for pair in filter(None, text.split(",")):
        name, has_value, value = (part.strip() for part in pair.partition("="))
        if not has_value:
            raise ValueError(f"expected {name}=true or {name}=false")
        gates[name] = parse_bool(value)
    return gates


def _group_kinds(text: str) -> frozenset[tuple[str, str]]:
    pairs = (item.strip().rpartition("/") for item in text.split(",") if item.strip())
    return frozenset((group, kind) for group, _, kind in pairs)


def _plugin(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not (name and path.startswith("/")):
        raise ValueError("expected NAME=PATH, with an absolute path")
    return name, path


_ADDRESS = Value("address", _address)
# Upstream starts with a negative one, so that gives a warning and not an error.
SIGNED_DURATION = Value("duration", parse_duration)
_SELECTOR = Value("selector", _selector)
_NO_THROTTLE = "Needless: the API server's own flow control sets the pace, as it does for upstream wherever it is on."

UPSTREAM_FLAGS = [
    Flag("concurrent", INT, "4", "How many reconciliations work at once. One that only waits does not count."),
    Flag(
        "concurrent-ssa",
        INT,
        "4",
        "How many objects of one reconciliation are compared with the cluster at once. "
        "Unless it is given, kustos sends more to a distant server, and fewer to one that answers 429.",
    ),
    Flag(
        "custom-apply-stage-kinds",
        Value("kinds", _group_kinds),
        "",
        "Kinds to apply in a stage of their own, after CRDs and classes: `group/Kind`, with commas.",
    ),
    Flag(
        "default-decryption-service-account",
        STRING,
        "",
        "ServiceAccount for key services where a Kustomization names none. Needs ObjectLevelWorkloadIdentity.",
    ),
    Flag(
        "default-kubeconfig-service-account",
        STRING,
        "",
        "ServiceAccount for `kubeConfig.configMapRef` where it names none. Needs ObjectLevelWorkloadIdentity.",
    ),
    Flag("default-service-account", STRING, "", "ServiceAccount to act as where a Kustomization names none."),
    Flag("enable-leader-election", BOOL, "false", "Work only while holding the lease, so that replicas take turns."),
    Flag("events-addr", Value("url", str), "", "Where notification-controller listens."),
    Flag("feature-gates", Value("gates", _gates), "", "`Name=true` or `Name=false`, with commas.", repeatable=True),
    Flag("health-addr", _ADDRESS, ":9440", "Where to serve /healthz and /readyz; 0 for nowhere."),
    Flag("http-retry", INT, "9", "How often to try a failed artifact download again."),
    Flag("insecure-kubeconfig-exec", BOOL, "false", "Let tenants' kubeconfigs run programs in this pod."),
    Flag("insecure-kubeconfig-tls", BOOL, "false", "Let tenants' kubeconfigs skip TLS verification."),
    Flag("interval-jitter-percentage", INT, "5", "By how much an interval may be longer or shorter, from 0 to 99."),
    Flag("kube-api-burst", INT, "300", _NO_THROTTLE),
    Flag("kube-api-qps", FLOAT, "50", _NO_THROTTLE),
    Flag("leader-election-lease-duration", SIGNED_DURATION, "35s", "How long others wait for a silent leader."),
    Flag("leader-election-release-on-cancel", BOOL, "true", "Hand the lease over on a clean exit."),
    Flag("leader-election-renew-deadline", SIGNED_DURATION, "30s", "How long a leader goes on after its last renewal."),
    Flag(
        "leader-election-retry-period", SIGNED_DURATION, "5s", "Time between two renewals, or two tries for the lease."
    ),
    Flag("log-encoding", STRING, "json", "json or console."),
    Flag("log-level", STRING, "info", "trace, debug, info or error."),
    Flag(
        "max-retry-delay",
        SIGNED_DURATION,
        "15m",
        "Longest back-off after a transient API error or a failed finalization.",
    ),
    Flag("metrics-addr", _ADDRESS, ":8080", "Where to serve /metrics; 0 for nowhere."),
    Flag(
        "min-retry-delay",
        SIGNED_DURATION,
        "750ms",
        "First back-off after a transient API error or a failed finalization.",
    ),
    Flag("no-cross-namespace-refs", BOOL, "false", "Refuse a source in another namespace."),
    Flag("no-remote-bases", BOOL, "false", "Refuse a kustomization that names a URL or a Git repository."),
    Flag("override-manager", STRING, "", "A field manager whose edits are undone, as kubectl's are.", repeatable=True),
    Flag(
        "requeue-dependency",
        SIGNED_DURATION,
        "30s",
        "Fallback poll for a dependency; a watch normally wakes its dependants.",
    ),
    Flag("sops-age-secret", STRING, "", "Secret in RUNTIME_NAMESPACE with age keys for Kustomizations that name none."),
    Flag(
        "sops-vault-configmap",
        STRING,
        "",
        "ConfigMap in RUNTIME_NAMESPACE that lists the Vault or OpenBao servers trusted with ServiceAccount tokens.",
    ),
    Flag("token-cache-max-duration", SIGNED_DURATION, "1h", "Longest time that a cloud token is kept."),
    Flag("token-cache-max-size", INT, "100", "How many cloud tokens are kept; 0 for none."),
    Flag("watch-all-namespaces", BOOL, "true", "With false, only RUNTIME_NAMESPACE is watched."),
    Flag(
        "watch-configs-label-selector",
        _SELECTOR,
        "reconcile.fluxcd.io/watch=Enabled",
        "The ConfigMaps and Secrets whose changes trigger the Kustomizations that use them.",
    ),
    Flag("watch-label-selector", _SELECTOR, "", "The Kustomizations of this shard; by default all."),
]

OWN_FLAGS = [
    Flag(
        "allow-kustomize-plugin",
        Value("NAME=PATH", _plugin),
        "",
        "An exec KRM function that kustomizations may run by NAME, installed at PATH.",
        repeatable=True,
    ),
    Flag("audit-interval", DURATION, "1m", "How often watches are checked against a list; large kinds less often."),
    Flag("enable-helm", BOOL, "false", "Let kustomizations use `helmCharts`, through the helm on PATH."),
    Flag(
        "keep-revisions",
        Value("count", parse_kept_count),
        "0",
        "Default for `kustos/keep-revisions`: how many changes of each Kustomization to keep for a rollback.",
    ),
    Flag("kubeconfig", STRING, "", "Kubeconfig file; by default KUBECONFIG, the pod's identity, then ~/.kube/config."),
    Flag(
        "protect",
        Value("Kind,...", lambda text: parse_kinds(text) if text else ()),
        "",
        "Hold any prune of these kinds for approval, besides those that `kustos/protect` names.",
    ),
    Flag(
        "prune-limit",
        Value("limit", lambda text: PruneLimit.parse(text) if text else None),
        "",
        "Default for `kustos/prune-limit`: hold a prune larger than a count (10) or a share (25%) for approval.",
    ),
    Flag(
        "shadow",
        BOOL,
        "false",
        "Change nothing, and report where kustos would disagree with the controller that is in charge.",
    ),
    Flag(
        "verify-interval",
        DURATION,
        "1h",
        "How often every object is dry-run even though nothing seems changed; 0 for every reconciliation.",
    ),
]

FLAGS = [*UPSTREAM_FLAGS, *OWN_FLAGS]
