"""JSON text as Go writes it, where the exact bytes matter: under a hash, or inside a string."""

from typing import Any

import msgspec

from kustos.yamlio.scalars import format_float

_ESCAPED = "<>&\u2028\u2029"


def go_json(value: Any, *, indent: bool = False) -> str:
    data = msgspec.json.encode(_with_go_floats(value), order="sorted")
    text = (msgspec.json.format(data, indent=2) if indent else data).decode()
    for character in _ESCAPED:
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def _with_go_floats(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_go_floats(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_go_floats(item) for item in value]
    if type(value) is float:
        return msgspec.Raw(format_float(value, exponent_from=21, exponent_below=-6).replace("e-0", "e-").encode())
    return value
