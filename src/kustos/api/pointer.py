"""JSON Pointers (RFC 6901), which JSON Patch and `spec.ignore` use to name a field."""


def pointer(*parts: str | int) -> str:
    """Returns the pointer to the field that these keys and list positions lead to."""
    return "".join(f"/{str(part).replace('~', '~0').replace('/', '~1')}" for part in parts)


def parts_of(text: str) -> tuple[str, ...]:
    """Returns the keys of a pointer. The empty pointer, which names the whole document, has none."""
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in text.split("/")[1:])
