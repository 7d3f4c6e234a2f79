"""A summary in status of what has been verified, from which the next process or leader takes up skipping.

The objects are dealt into a few groups. For each, the seal has a digest of the fingerprints at which its objects were
verified, and one of the versions at which they were healthy. The next process computes the same from its watches, and
trusts the groups that match, so a drift made meanwhile costs the dry-runs of one group. The only thing about the
objects' content that goes in is the render's digest, which status shows anyway, so the seal reveals nothing more about
a Secret.
"""

import base64
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kustos.api.refs import ObjectRef

SEAL_KEY = "kustos/verified"
GROUPS = 8

_NONE = "-"

# An object's fingerprint or resourceVersion. None if that is not known.
Version = Callable[[ObjectRef], bytes | None]


class Unsealed(NamedTuple):
    # In seconds since the epoch.
    expires_at: int
    verified: Sequence[ObjectRef] = ()
    healthy: Sequence[ObjectRef] = ()


def seal(salt: str, refs: Iterable[ObjectRef], verified: Version, healthy: Version, expires_at: float) -> str:
    """Returns the seal. It will match only under the same `salt`, which stands for all that an apply depends on."""
    groups, expiry = _groups(refs), int(expires_at)
    digests = (".".join(_digests(f"{salt} {expiry}", groups, version)) for version in (verified, healthy))
    return " ".join([str(expiry), *digests])


def unseal(text: str, salt: str, refs: Iterable[ObjectRef], fingerprint: Version, version: Version) -> Unsealed:
    """Returns the objects that are still as they were when the seal was made."""
    expiry, *sealed = text.split(" ")
    if not (expiry.isascii() and expiry.isdecimal() and len(expiry) < 20) or len(sealed) != 2:
        return Unsealed(0)
    groups = _groups(refs)

    def matching(digests: str, current: Version) -> list[ObjectRef]:
        pairs = zip(groups, _digests(f"{salt} {expiry}", groups, current), digests.split("."), strict=False)
        return [ref for group, now, then in pairs if now == then != _NONE for ref in group]

    return Unsealed(int(expiry), matching(sealed[0], fingerprint), matching(sealed[1], version))


def _groups(refs: Iterable[ObjectRef]) -> list[list[ObjectRef]]:
    groups = defaultdict(list)
    for ref in refs:
        groups[zlib.crc32(ref.name.encode(errors="replace")) % GROUPS].append(ref)
    return [sorted(groups[number]) for number in sorted(groups)]


def _digests(salt: str, groups: list[list[ObjectRef]], version: Version) -> list[str]:
    digests = []
    for group in groups:
        versions = [each for ref in group if (each := version(ref)) is not None]
        if len(versions) == len(group):
            digest = hashlib.blake2b(b"\0".join([salt.encode(), *versions]), digest_size=6).digest()
            digests.append(base64.b64encode(digest).decode())
        else:
            digests.append(_NONE)
    return digests
