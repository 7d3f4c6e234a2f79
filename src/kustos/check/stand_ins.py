"""Values that only the cluster knows: what SOPS has encrypted, and variables that were left as written."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

from kustos.api.meta import Json
from kustos.check.fields import Objection, Trail, strings, value_at
from kustos.render.ciphertext import decode_value, opted_out

_ENCRYPTED = re.compile(r"ENC\[AES256_GCM,data:[^,]*,iv:[^,]+,tag:[^,]+,type:([a-z]+)\]")
_VARIABLE = re.compile(r"\$\{[^}]+\}")
_BY_TYPE = {"int": 1, "float": 1.0, "bool": True, "time": "2000-01-01T00:00:00Z"}
# The server parses these keys of a Secret.
_JSON_KEYS = (".dockerconfigjson", ".dockercfg")


@dataclass(frozen=True, slots=True)
class Unknowns:
    """The places in an object whose real values are not known, each with the words for what stands there."""

    places: dict[Trail, str] = field(default_factory=dict)
    # The words for what may stand anywhere in it.
    elsewhere: str = ""

    def excuse(self, objection: Objection) -> str:
        """Returns what the objection may be due to, or nothing if it holds whatever the real values are."""
        if objection.is_about_shape:
            return ""
        trail = objection.trail
        return next((what for place, what in self.places.items() if place[: len(trail)] == trail), self.elsewhere)


def replace_unknowns(obj: Json, *, decrypts: bool, has_open_variables: bool) -> Unknowns:
    """Puts a stand-in of the right type in the place of each encrypted value. Nothing is decrypted."""
    places: dict[Trail, str] = {}
    decrypts = decrypts and not opted_out(obj)
    if decrypts:
        obj.pop("sops", None)
    for trail, text in list(strings(obj)):
        is_base64 = len(trail) == 2 and (obj["kind"], trail[0]) in (("Secret", "data"), ("ConfigMap", "binaryData"))
        # A generator encodes what it reads from an encrypted file.
        content = (is_base64 and decode_value(text).decode(errors="replace")) or text
        if decrypts and (match := _ENCRYPTED.search(content)) and (is_base64 or match[0] == text):
            value = _stand_in(match, trail[-1])
            encoded = base64.b64encode(str(value).encode()).decode()
            value_at(obj, trail[:-1])[trail[-1]] = encoded if is_base64 else value
            places[trail] = "an encrypted value"
        elif has_open_variables and _VARIABLE.search(content):
            places[trail] = "a variable that only the cluster knows"
    # The server reports on a Secret's `stringData` as `data`.
    return Unknowns(places | {("data", *at[1:]): what for at, what in places.items() if at[0] == "stringData"})


def _stand_in(encrypted: re.Match[str], key: str | int) -> Any:
    if key in _JSON_KEYS:
        return "{}"
    # Different values get different stand-ins, as the keys of a list must.
    return _BY_TYPE.get(encrypted[1]) or f"sops{hashlib.sha256(encrypted[0].encode()).hexdigest()[:8]}"
