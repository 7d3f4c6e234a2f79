"""Where SOPS applies in a build: to generator inputs and patch files before it, and to each object after it."""

import base64
import binascii
from contextlib import suppress

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.api.meta import Json
from kustos.api.names import GROUP
from kustos.api.refs import ObjectRef
from kustos.sops import Format, Keyring, Opener, SopsError, Unwrap
from kustos.tree import FileTree, TreeError

MAX_ENCRYPTED_FILE_BYTES = 5 << 20
_OPT_OUT = f"{GROUP}/decrypt"


class Decryptor:
    """Serves one build. With the build's `tree`, an error about an object also names its file."""

    def __init__(self, keys: Keyring, unwrap: Unwrap | None = None, tree: FileTree | None = None) -> None:
        self._opener = Opener(keys, unwrap)
        self._tree = tree
        self._plaintexts: set[str] = set()

    @property
    def plaintexts(self) -> set[str]:
        """Every value decrypted so far, and the text behind those that are base64."""
        fresh = self._opener.plaintexts
        while fresh:
            self._plaintexts.add(text := fresh.pop())
            with suppress(ValueError):
                self._plaintexts.add(base64.b64decode(text, validate=True).decode())
        return self._plaintexts

    @property
    def ran_programs(self) -> bool:
        return self._opener.ran_programs

    def read_input(self, path: str, data: bytes, role: str) -> bytes:
        """`role` is "patch", or for a secretGenerator "env", "file" or "file:<key>". Plain files pass through."""
        kind, _, key = role.partition(":")
        form = Format.of_name(key or path)
        if kind == "env" and form is Format.BINARY:
            form = Format.DOTENV
        if not form.marks(data):
            return data
        try:
            if len(data) > MAX_ENCRYPTED_FILE_BYTES:
                raise SopsError(f"its size ({len(data)} bytes) exceeds the limit ({MAX_ENCRYPTED_FILE_BYTES})")
            return self._opener.open_file(data, form)
        except SopsError as error:
            raise BuildFailed(f"error decrypting sources: {path} (as {form.value}): {error}") from None

    def resource(self, obj: Json) -> Json:
        """The object in the clear. `obj` is never changed."""
        block = obj.get("sops")
        mac = block.get("mac") if isinstance(block, dict) else None
        if not (mac or obj.get("kind") == "Secret") or _opted_out(obj):
            return obj
        if mac:
            try:
                return self._opener.open_object(obj)
            except SopsError as error:
                raise self._failure(obj, str(mac), str(error)) from None
        data = obj.get("data")
        if not isinstance(data, dict):
            return obj
        return obj | {"data": {key: self._secret_field(obj, key, value) for key, value in data.items()}}

    def _secret_field(self, secret: Json, key: str, value: object) -> object:
        data = _decoded(value)
        source = Format.of_encrypted(data)
        if source is None:
            return value
        try:
            return base64.b64encode(self._opener.open_file(data, source, Format.of_name(key))).decode()
        except SopsError as error:
            raise self._failure(secret, str(value).partition("\n")[0], f"Secret field '{key}': {error}", data) from None

    def _failure(self, obj: Json, trace: str, problem: str, content: bytes | None = None) -> BuildFailed:
        path = self._file_with(trace.encode(errors="replace"), content)
        return BuildFailed(f"decryption failed for '{ObjectRef.of(obj)}'{f' in {path}' if path else ''}: {problem}")

    def _file_with(self, trace: bytes, content: bytes | None) -> str | None:
        """Objects do not remember where they came from, but a piece of ciphertext is as good as a name."""
        if self._tree is None:
            return None
        for path in sorted(self._tree.reads.files):
            with suppress(TreeError):
                data = self._tree.read(path)
                if trace in data or data == content:
                    return path
        return None


def refuse_encrypted(obj: Json, *, values_too: bool = False) -> None:
    """Raise for a Secret that is still encrypted, which would otherwise be stored as it is.

    `values_too` is for where no decryption is configured: a Secret generated from encrypted files then counts.
    """
    if obj.get("kind") != "Secret" or obj.get("apiVersion") != "v1" or _opted_out(obj):
        return
    if "sops" in obj or (values_too and _holds_ciphertext(obj.get("data"))):
        raise ReconcileError(
            f"{ObjectRef.of(obj)} is SOPS encrypted, configuring decryption is required for this secret to be "
            f"reconciled; to apply it as it is, annotate it with {_OPT_OUT}: disabled"
        )


def _holds_ciphertext(data: object) -> bool:
    values = {key: _decoded(value) for key, value in data.items()} if isinstance(data, dict) else {}
    return any(
        b"ENC[AES256_GCM," in value and (key == "sops_mac" or Format.of_encrypted(value))
        for key, value in values.items()
    )


def _decoded(value: object) -> bytes:
    """Empty for what is not base64: the API server says what is wrong with that."""
    try:
        return binascii.a2b_base64(str(value).replace("\n", "").replace("\r", ""), strict_mode=True)
    except ValueError:
        return b""


def _opted_out(obj: Json) -> bool:
    annotations = (obj.get("metadata") or {}).get("annotations")
    return isinstance(annotations, dict) and str(annotations.get(_OPT_OUT)).lower() == "disabled"
