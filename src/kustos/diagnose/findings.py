"""The parts of an explanation."""

from dataclasses import dataclass, field

import msgspec

from kustos.api.kustomization import Kustomization
from kustos.api.refs import ObjectRef
from kustos.diagnose.objects import KUSTOMIZATION_KIND


class Finding(msgspec.Struct, omit_defaults=True):
    """One object on the way to a cause. Only a root cause has advice."""

    kind: str
    namespace: str
    name: str
    state: str
    reason: str = ""
    message: str = ""
    advice: str = ""
    # Whether it is on course to pass with nobody's help.
    passing: bool = False
    depth: int = 0

    @classmethod
    def about(cls, ref: ObjectRef, state: str, message: str, advice: str = "", *, reason: str = "") -> "Finding":
        return cls(ref.kind, ref.namespace, ref.name, state, reason, message, advice)

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.namespace}/{self.name}" if self.namespace else f"{self.kind}/{self.name}"


class Note(msgspec.Struct, frozen=True):
    """Something that is worth knowing about a Kustomization, whatever its state."""

    title: str
    message: str
    warning: bool = False


class Explanation(msgspec.Struct, rename="camel"):
    # Depth first: each finding is a cause of the last one before it that is less deep.
    chain: list[Finding]
    root_causes: list[Finding]
    notes: list[Note]


@dataclass
class Lead:
    """A finding, and what lies behind it: further leads, or Kustomizations that are yet to be examined."""

    finding: Finding
    behind: list["Lead | Kustomization"] = field(default_factory=list)


def ref_of(ks: Kustomization) -> ObjectRef:
    return ObjectRef(*ks.key, *KUSTOMIZATION_KIND)
