"""What kustos would make of the Deployment that it is to take over: its version, flags, gates and environment."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kustos.api.masking import Masker
from kustos.api.meta import Json
from kustos.api.names import CONTROLLER
from kustos.cli.controller.flags import FLAGS, GATES
from kustos.cli.controller.parser import BOOL, FlagError, parse_flags
from kustos.cli.controller.settings import InvalidSettings, interpret
from kustos.controller.comparison.findings import Category, Finding

# The release of kustomize-controller that kustos matches. Flux 2.N has kustomize-controller 1.N.
MATCHED = (1, 9, 4)
GO_VARIABLES = ("GOMEMLIMIT", "GOMAXPROCS", "GOGC", "GODEBUG")

_WITHOUT_EFFECT = ("kube-api-qps", "kube-api-burst", "CacheSecretsAndConfigMaps", "DisableStatusPollerCache")
# These decide what a Kustomization may do, or what comes of it.
_DECISIVE = (
    "custom-apply-stage-kinds",
    "default-decryption-service-account",
    "default-kubeconfig-service-account",
    "default-service-account",
    "insecure-kubeconfig-exec",
    "insecure-kubeconfig-tls",
    "no-cross-namespace-refs",
    "no-remote-bases",
    "override-manager",
    "sops-age-secret",
    "sops-vault-configmap",
    "watch-all-namespaces",
)
_STRICT = "StrictPostBuildSubstitutions"
# What changed in each release, for a Deployment that sets nothing about it. A gate or flag that is set settles it.
_CHANGES: tuple[tuple[tuple[int, ...], str, str], ...] = (
    ((1, 7), "DisableConfigWatchers", "ConfigMaps and Secrets labelled reconcile.fluxcd.io/watch are watched"),
    ((1, 7), "", "skipped objects are in the inventory"),
    ((1, 9), _STRICT, f"a variable with no value and no default fails the build, unless the gate {_STRICT} is false"),
    ((1, 9), "", "an object that could not be pruned stays in the inventory"),
    ((1, 9, 4), "", "an entry of spec.images keeps the fields that it does not set"),
)
# What a container's `command` can begin with in both images.
_LAUNCHERS = ("/sbin/tini", "tini", "--")
_PROGRAMS = (CONTROLLER, f"/usr/local/bin/{CONTROLLER}")
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


@dataclass(frozen=True)
class Review:
    # The arguments that kustos would start with.
    arguments: Sequence[str]
    findings: Sequence[Finding]
    # Empty where the image's tag does not tell.
    version: str


def manager_of(deployment: Json) -> Json:
    containers: list[Json] = deployment["spec"]["template"]["spec"]["containers"]
    return next((each for each in containers if each["name"] == "manager"), containers[0])


def memory_limit(deployment: Json) -> int:
    """Returns the container's limit in bytes, or 0 for none."""
    limit = ((manager_of(deployment).get("resources") or {}).get("limits") or {}).get("memory", "")
    match = re.fullmatch(r"([0-9]+)([kMGT]?|[KMGT]i)", limit)
    return int(match[1]) * _UNITS[match[2]] if match else 0


def review(deployment: Json, environment: Mapping[str, str], added: Sequence[str] = ()) -> Review:
    """Finds what a swap would change about a Deployment's flags and environment.

    `added` are flags that are going to be appended. No finding quotes a variable, which may be a secret. Raises
    InvalidSettings if `added` cannot be obeyed.
    """
    launcher, written = _command_line(manager_of(deployment))
    arguments, refusals = _accepted([expanded(each, environment) for each in written], added, environment)
    named, version = _named(arguments), _version_of(deployment)
    findings = [
        *(Finding(Category.DIFFERENCE, f"kustos would not start: {each}") for each in refusals),
        *(Finding(Category.NOTE, f"kustos would warn: {each}") for each in interpret(arguments, environment).warnings),
        *_on_launcher(launcher),
        *_on_version(version, named),
        *_on_flags(named),
        *_on_environment(environment),
    ]
    mask = Masker(value for name, value in environment.items() if any(f"$({name})" in each for each in written)).mask
    findings = [replace(each, message=mask(each.message)) for each in findings]
    return Review(arguments, findings, ".".join(map(str, version)))


def flags_lost(theirs: Sequence[str], ours: Sequence[str], given: Sequence[str], *, notifies: bool) -> list[str]:
    """Names the decisive flags and gates to which `ours` gives another value, unless the user has `given` them."""

    def values(arguments: Sequence[str]) -> dict[str, object]:
        flags, _ = parse_flags(FLAGS, arguments)
        gates = {name: gate.default for name, gate in GATES.items()}
        for each in flags["feature-gates"]:
            gates |= each
        return {name: flags[name] for name in (*_DECISIVE, *["events-addr"] * notifies)} | gates

    wanted, actual = values(theirs), values(ours)
    candidates = _named(theirs) - _named(given) - set(_WITHOUT_EFFECT)
    lost = (name for name in wanted if name in candidates and wanted[name] != actual[name])
    return [f"--feature-gates={name}" if name in GATES else f"--{name}" for name in lost]


def _named(arguments: Sequence[str]) -> set[str]:
    """Returns the names of the flags and gates that are set."""
    named = {each.partition("=")[0].removeprefix("--") for each in arguments}
    return named.union(*parse_flags(FLAGS, arguments)[0]["feature-gates"])


def _command_line(container: Json) -> tuple[list[str], list[str]]:
    """Returns the words that start the controller, and its arguments. `command` may hold some of those too."""
    words = [*(container.get("command") or [CONTROLLER]), *(container.get("args") or ())]
    end = next((at + 1 for at, each in enumerate(words) if each.rpartition("/")[2] == CONTROLLER), len(words))
    return words[:end], words[end:]


def _on_launcher(words: Sequence[str]) -> Iterator[Finding]:
    if words[-1] not in _PROGRAMS or any(each not in _LAUNCHERS for each in words[:-1]):
        message = "it has a `command` of its own, which kustos's image may lack and which may set flags or variables"
        yield Finding(Category.UNCHECKED, message)


def expanded(argument: str, environment: Mapping[str, str]) -> str:
    """Replaces `$(NAME)`, as the kubelet does."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda at: environment.get(at[1], at[0]) if at[1] else "$", argument)


def _accepted(
    given: Sequence[str], added: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Returns the arguments less those that kustos refuses, so that the rest can be checked, and why it does."""
    kept, refusals = [], []
    for words in _by_flag(given):
        try:
            gates = parse_flags(FLAGS, words)[0]["feature-gates"]
        except FlagError as error:
            refusals.append(re.sub(r"^invalid argument .* for (--\S+)", r"invalid value for \1", str(error)))
            continue
        if gates:
            refusals += [f"it has no feature gate {name}" for name in gates[0] if name not in GATES]
            words = ["--feature-gates=" + ",".join(f"{name}={on}" for name, on in gates[0].items() if name in GATES)]
        kept.append(words)

    def problem_with(groups: Sequence[Sequence[str]]) -> str:
        try:
            interpret([*(word for words in groups for word in words), *added], environment)
        except InvalidSettings as error:
            return str(error)
        return ""

    while kept and (problem := problem_with(kept)):
        refusals += [] if problem in refusals else [problem]
        others = ([*kept[:at], *kept[at + 1 :]] for at in range(len(kept)))
        kept = next((each for each in others if problem_with(each) != problem), kept[:-1])
    return [*(word for words in kept for word in words), *added], refusals


def _by_flag(arguments: Sequence[str]) -> Iterator[list[str]]:
    takes_value = {f"--{flag.name}" for flag in FLAGS if flag.value is not BOOL}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return
        value = next(remaining, None) if argument in takes_value else None
        yield [argument] if value is None else [argument, value]


def _version_of(deployment: Json) -> tuple[int, ...]:
    image = manager_of(deployment).get("image", "")
    if match := re.search(r"kustomize-controller[^/:]*:v?(\d+)\.(\d+)\.(\d+)", image):
        return tuple(map(int, match.groups()))
    flux = (deployment["metadata"].get("labels") or {}).get("app.kubernetes.io/version", "")
    match = re.match(r"v?2\.(\d+)\.", flux) if "kustos" not in image else None
    return (1, int(match[1])) if match else ()


def _on_version(version: tuple[int, ...], named: set[str]) -> Iterator[Finding]:
    if not version:
        yield Finding(Category.NOTE, "its image does not tell its version, so changed defaults cannot be listed")
        return
    if version[:2] > MATCHED[:2]:
        matched = ".".join(map(str, MATCHED))
        yield Finding(Category.UNCHECKED, f"it is newer than {matched}, and kustos lacks whatever was added since")
    if version < (1, 7):
        message = "its CRD has no status.history, where kustos keeps held and deferred deletions; upgrade Flux first"
        yield Finding(Category.DIFFERENCE, message)
    for since, setting, change in _CHANGES:
        if version < since[: len(version)] and setting not in named:
            yield Finding(Category.NOTE, f"since {'.'.join(map(str, since))}, and so in kustos, {change}")


def _on_flags(named: set[str]) -> Iterator[Finding]:
    if "CancelHealthCheckOnNewRevision" not in named:
        message = "a new revision would end a health check, unless the gate CancelHealthCheckOnNewRevision is false"
        yield Finding(Category.NOTE, message, row="cancel-health-wait")
    message = "dashboards and alerts on go_*, gotk_token_* and a few other metrics would get no data"
    yield Finding(Category.NOTE, message, row="go-metrics")
    if idle := [each for each in _WITHOUT_EFFECT if each in named]:
        yield Finding(Category.NOTE, f"these would have no effect: {', '.join(idle)}")


def _on_environment(environment: Mapping[str, str]) -> Iterator[Finding]:
    if environment.get("VAULT_TOKEN"):
        if environment.get("VAULT_ADDR") or environment.get("SOPS_HC_VAULT_ALLOWLIST"):
            message = "VAULT_TOKEN would be sent only to VAULT_ADDR and SOPS_HC_VAULT_ALLOWLIST"
            yield Finding(Category.NOTE, message, row="vault-token")
        else:
            message = "VAULT_TOKEN would be sent nowhere; set VAULT_ADDR or SOPS_HC_VAULT_ALLOWLIST"
            yield Finding(Category.DIFFERENCE, message, row="vault-token")
    if idle := [each for each in GO_VARIABLES if each in environment]:
        yield Finding(Category.NOTE, f"these variables would have no effect: {', '.join(idle)}")
