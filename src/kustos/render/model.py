"""What goes into a render, beside the files, and what comes out."""

import hashlib
from dataclasses import dataclass, field

import msgspec

from kustos.api.kustomization import KustomizationSpec, SourceReference
from kustos.api.masking import Masker
from kustos.api.objects import DesiredObject
from kustos.sops.keys import Keyring
from kustos.tree import Observations

# The fields that no render reads. It is these that are listed, so that a new field is taken to matter.
_IRRELEVANT = {
    **dict.fromkeys(("interval", "retry_interval", "timeout", "deletion_policy", "service_account_name"), ""),
    **dict.fromkeys(("prune", "suspend", "force", "wait"), False),
    **dict.fromkeys(("depends_on", "health_checks", "health_check_exprs"), ()),
    "kube_config": None,
    "source_ref": SourceReference("", ""),
}
_OBJECT_OVERHEAD = 500  # a DesiredObject, its reference and their strings


class RenderInputs(msgspec.Struct, frozen=True):
    name: str
    namespace: str
    spec: KustomizationSpec
    variables: dict[str, str] = {}
    """From `substituteFrom`, with their newlines. The inline ones are in the spec."""
    secret_values: list[str] = []
    keys: Keyring | None = None
    """None turns decryption off."""
    strict: bool = True
    remote_bases: bool = True
    typed_substitution: bool = False
    plugins: dict[str, str] = {}
    """The exec functions that may run: the program's path by its name."""
    helm: bool = False
    for_comparison: bool = False
    """Makes the digest the one that upstream records, which is of the built YAML, and adds the engine's advice."""

    def fingerprint(self) -> bytes:
        spec = msgspec.structs.replace(self.spec, **_IRRELEVANT)
        rest = msgspec.structs.replace(self, spec=spec, variables={}, secret_values=[])
        # A Secret's value need not be UTF-8, which MessagePack demands.
        values = repr((sorted(self.variables.items()), sorted(self.secret_values)))
        return hashlib.sha256(msgspec.msgpack.encode(rest, order="deterministic") + values.encode()).digest()

    def __repr__(self) -> str:
        return f"RenderInputs({self.namespace}/{self.name})"  # The variables may be secret.


@dataclass(frozen=True, slots=True)
class Rendered:
    digest: str
    objects: list[DesiredObject]
    masker: Masker = field(default_factory=Masker)
    warnings: list[str] = field(default_factory=list)
    ran_programs: bool = False
    """A plugin, a key command or helm ran, and may have read anything."""
    used_remote_bases: bool = False
    """Only the Renderer sets it."""
    files_digest: str = ""
    """See `render.files_digest`. Only a worker sets it."""
    reads: Observations | None = None
    """The paths that it read or looked for. Only the Renderer sets it, and only where no program ran."""

    @property
    def size(self) -> int:
        """Roughly the bytes of memory held."""
        objects = sum(len(each.body) + _OBJECT_OVERHEAD for each in self.objects)
        return objects + self.masker.size + sum(map(len, self.warnings))
