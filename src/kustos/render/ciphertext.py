"""The last check of a render: SOPS ciphertext that is left in an object is refused in a Secret, and else reported."""

import binascii
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kustos.api.errors import ReconcileError
from kustos.api.meta import Json
from kustos.api.names import GROUP
from kustos.api.refs import ObjectRef
from kustos.sops import Format

_OPT_OUT = f"{GROUP}/decrypt"
_AS_IT_IS = f"to apply it as it is, annotate it with {_OPT_OUT}: disabled"
# sops itself leaves a comment that does not open as it is.
_CIPHERTEXT = re.compile(rb"ENC\[AES256_GCM,data:[^,\s]*,iv:[^,\s]+,tag:[^,\s]+,type:(?!comment)")
_BASE64_FIELDS = {"Secret": "data", "ConfigMap": "binaryData"}
_DECRYPTED_BY_AN_OPERATOR = ("isindir.github.com", "SopsSecret")


def check_ciphertext(obj: Json, *, decrypts: bool) -> str | None:
    """Returns a warning if the object still holds ciphertext. Raises if that would overwrite a Secret's value.

    `decrypts` says whether the Kustomization has `spec.decryption`.
    """
    encoded = _BASE64_FIELDS.get(obj["kind"]) if obj["apiVersion"] == "v1" else None
    if not (encoded in obj or "sops" in obj or _CIPHERTEXT.search(msgspec.json.encode(obj))) or opted_out(obj):
        return None
    ref = ObjectRef.of(obj)
    is_secret = ref.group_kind == ("", "Secret")
    unconfigured = ReconcileError(
        f"{ref} is SOPS encrypted, configuring decryption is required for this secret to be reconciled; {_AS_IT_IS}"
    )
    if is_secret and "sops" in obj and not decrypts:
        raise unconfigured
    if is_secret and "sops" in obj:
        raise ReconcileError(f"{ref} cannot be decrypted, since its sops metadata has no mac; {_AS_IT_IS}")
    found = dict(_encrypted_fields(obj, encoded))
    if not found or ref.group_kind == _DECRYPTED_BY_AN_OPERATOR:
        return None
    for path, content in found.items() if is_secret else ():
        part = path.partition(".")[0]
        # A whole encrypted file may be meant for an application that has a key of its own.
        whole_file = Format.of_encrypted(content) and (decrypts or part == "stringData")
        if part in ("data", "stringData") and not whole_file:
            raise ReconcileError(f"{_report(ref, path, found, decrypts)}; {_AS_IT_IS}") if decrypts else unconfigured
    report = _report(ref, next(iter(found)), found, decrypts)
    return f"{report}; if the ciphertext is meant to be applied, annotate the object with {_OPT_OUT}: disabled"


def _report(ref: ObjectRef, path: str, found: dict[str, bytes], decrypts: bool) -> str:
    if not decrypts:
        cause = "the Kustomization has no spec.decryption"
    elif b"\0" in found[path]:
        cause = "its file is in an encoding that cannot be decrypted, so save it as UTF-8"
    else:
        cause = (
            "only an object with its sops metadata, a file under patches and a secretGenerator's input are "
            "decrypted, and the last two not in a remote base"
        )
    others = f" and in {len(found) - 1} more" if len(found) > 1 else ""
    field = path.replace("\0", "")
    return f"{ref} holds SOPS ciphertext in {field}{others}: {cause}"


def _encrypted_fields(obj: Json, encoded: str | None) -> Iterator[tuple[str, bytes]]:
    """Yields the path and the content of each field with ciphertext. Those under `encoded` are base64."""
    for part, value in obj.items():
        for path, text in _strings(value, part) if part != "sops" else ():
            content = (part == encoded and decode_value(text)) or text.encode(errors="replace")
            # Without its zero bytes, ASCII reads the same in UTF-16 and UTF-32.
            if _CIPHERTEXT.search(content.replace(b"\0", b"")):
                yield path, content


def _strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, f"{path}.{key}")
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _strings(item, f"{path}[{position}]")
    elif isinstance(value, str):
        yield path, value


def decode_value(value: object) -> bytes:
    """Decodes a value of a Secret's `data`. What is not base64 gives nothing: the API server will say so."""
    try:
        return binascii.a2b_base64(str(value).replace("\n", "").replace("\r", ""), strict_mode=True)
    except ValueError:
        return b""


def opted_out(obj: Json) -> bool:
    annotations = (obj.get("metadata") or {}).get("annotations")
    return isinstance(annotations, dict) and str(annotations.get(_OPT_OUT)).lower() == "disabled"
