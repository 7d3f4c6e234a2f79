"""Tells a mistake in `apiVersion` or `kind` from a kind that only the local API server lacks."""

import difflib
import re
from collections.abc import Collection

from kustos.api.objects import DesiredObject
from kustos.check.verdict import Outcome, Verdict
from kustos.kube.discovery import Discovery

_VERSION = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?")
_OF_A_CRD = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[a-z0-9-]+")
_MATURITY = {"alpha": 0, "beta": 1, None: 2}


def judge_unserved(obj: DesiredObject, discovery: Discovery, custom: Collection[tuple[str, str]]) -> Verdict:
    """Says why the server does not serve an object's kind.

    `custom` has the kinds that the repository or `--crds` has a CRD for.
    """
    group, kind = obj.ref.group_kind
    spelt = f"{group}/{obj.version}".lstrip("/")
    if served := discovery.known(group, kind):
        text = f"{kind} is served as {served.api_version}, and not as {spelt}"
        if obj.ref.group_kind not in custom and _is_ahead(obj.version, served.version):
            return Verdict(Outcome.UNCHECKED, "newer-api", f"the local API server is too old for {kind} in {spelt}")
        return Verdict(Outcome.FINDING, "unknown-kind", text, ("apiVersion",))
    if obj.ref.group_kind in custom:
        return Verdict(Outcome.UNCHECKED, "no-crd", f"the CRD of {kind}.{group} was not accepted")
    # A group may have further kinds, such as HelmRepositoryList beside HelmRepository, so only a slip counts.
    siblings = [each for each in discovery.kinds_in(group) if abs(len(each) - len(kind)) <= 1]
    if meant := difflib.get_close_matches(kind, siblings, n=1, cutoff=0.8 if "." not in group else 0.92):
        return Verdict(Outcome.FINDING, "unknown-kind", f"{spelt} has no {kind}; did you mean {meant[0]}?", ("kind",))
    groups = sorted(discovery.groups_with(kind))
    # Other projects have groups that differ by a letter, and a kind may start out in one of x-k8s.io.
    standard = [each for each in groups if each.endswith((".k8s.io", ".toolkit.fluxcd.io"))]
    is_slip = not group.endswith(".x-k8s.io") and difflib.get_close_matches(group, standard, cutoff=0.89)
    if is_slip or not _OF_A_CRD.fullmatch(spelt):
        elsewhere = (discovery.known(each, kind) for each in groups)
        hint = "".join(f"; it is in {each.api_version}" for each in elsewhere if each)
        return Verdict(Outcome.FINDING, "unknown-kind", f"{spelt} has no {kind}{hint}", ("apiVersion",))
    return Verdict(Outcome.UNCHECKED, "no-crd", f"no CRD is known for {kind}.{group}")


def _is_ahead(version: str, served: str) -> bool:
    wanted, have = _VERSION.fullmatch(version), _VERSION.fullmatch(served)
    # Only a kind that is not stable yet is going to get a newer version.
    if not (wanted and have and have[2]):
        return False
    ranks = [(int(each[1]), _MATURITY[each[2]], int(each[3] or 0)) for each in (wanted, have)]
    return ranks[0] > ranks[1]
