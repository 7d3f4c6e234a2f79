"""What a rehearsal says about one object."""

import enum
import re
from typing import NamedTuple

from kustos.check.fields import UNDECLARED, Objection, Trail
from kustos.check.stand_ins import Unknowns

# The local server's address ranges are not the cluster's.
_ADDRESSES = re.compile(r"failed to allocate IP|not configured (on this cluster|for dual-stack)")
_CODES = {
    "unknown-field": f"{UNDECLARED}$",
    "policy": "ValidatingAdmissionPolicy '",
    "pod-security": "violates PodSecurity",
    "immutable": r"immutable|updates to \w+ (spec|are forbidden)|may not change once set|cannot change roleRef",
}
_NO_RIGHT = re.compile(r'User "[^"]+" cannot |attempting to grant RBAC permissions')


class Outcome(enum.Enum):
    FINDING = enum.auto()
    UNCHECKED = enum.auto()
    EFFECT = enum.auto()
    WARNING = enum.auto()


class Verdict(NamedTuple):
    outcome: Outcome
    code: str
    # Not masked yet.
    text: str
    trail: Trail = ()


def judge(objection: Objection, unknowns: Unknowns) -> Verdict:
    """Returns whether the cluster would raise the server's objection too, or whether that cannot be known."""
    text, trail = objection
    if _NO_RIGHT.search(text):
        return Verdict(Outcome.FINDING, "forbidden", text)
    if excuse := unknowns.excuse(objection):
        return Verdict(Outcome.UNCHECKED, "unknown-value", f"the answer depends on {excuse}: {text}", trail)
    if _ADDRESSES.search(text):
        return Verdict(Outcome.UNCHECKED, "addresses", f"the answer depends on the cluster's network: {text}", trail)
    code = next((code for code, sign in _CODES.items() if re.search(sign, text)), "invalid")
    return Verdict(Outcome.FINDING, code, text, trail)
