"""A digest of a live object's metadata that changes whenever the object may have drifted."""

import hashlib

import msgspec

from kustos.api.meta import Json

_encode = msgspec.json.Encoder(order="deterministic").encode


def fingerprint(metadata: Json) -> bytes:
    """Returns a hash of the metadata that a drift would change.

    It is a hash because a Secret's annotations can hold its plaintext.
    """
    if metadata.get("generation"):
        owners = [entry for entry in metadata.get("managedFields") or () if not _is_bookkeeping(entry)]
        parts = [
            *(metadata.get(name) or None for name in ("generation", "labels", "annotations", "deletionTimestamp")),
            owners,
        ]
    else:
        parts = [metadata.get("resourceVersion")]
    return hashlib.blake2b(_encode([metadata.get("uid"), *parts]), digest_size=12).digest()


def _is_bookkeeping(entry: Json) -> bool:
    """Whether a managed-fields entry can be left out of the fingerprint.

    An object's own controller moves the resourceVersion with status and finalizers, which are no drift.
    """
    if entry.get("subresource") == "status":
        return True
    fields = entry.get("fieldsV1") or {}
    return fields.keys() == {"f:metadata"} and fields["f:metadata"].keys() == {"f:finalizers"}
