"""The small YAML or JSON files that hold a tenant's own credentials."""

import base64

from kustos.credentials.errors import CredentialError
from kustos.yamlio import YamlError
from kustos.yamlio.reader import load_first_yaml11


def read_fields(data: bytes) -> dict[str, str]:
    """Returns plain fields by lower-case name, since Go matches names in any case. An error quotes nothing."""
    try:
        fields = load_first_yaml11(data, "credentials")
    except YamlError as error:
        raise CredentialError(f"line {error.line or 1}: not valid YAML or JSON") from None
    if not isinstance(fields, dict):
        raise CredentialError("not a YAML or JSON object")
    return {name.lower(): str(value) for name, value in fields.items() if isinstance(value, str | int | float)}


def decode_base64(text: str, what: str) -> bytes:
    """Decodes base64 of either alphabet, padded or not."""
    try:
        return base64.urlsafe_b64decode(text + "==")
    except ValueError:
        raise CredentialError(f"{what} is not base64") from None
