"""Where SOPS applies in a build: to generator inputs and patch files before it, and to each object after it."""

import base64
from contextlib import suppress

from kustos.api.errors import BuildFailed
from kustos.api.meta import Json
from kustos.api.refs import ObjectRef
from kustos.render.ciphertext import decode_value, opted_out
from kustos.sops import Format, Keyring, Opener, SopsError, Unwrap
from kustos.tree import FileTree, TreeError

MAX_ENCRYPTED_FILE_BYTES = 5 << 20


class Decryptor:
    """Serves one build. With the build's `tree`, an error about an object also names its file."""

    def __init__(self, keys: Keyring, unwrap: Unwrap | None = None, tree: FileTree | None = None) -> None:
        self._opener = Opener(keys, unwrap)
        self._tree = tree
        self._plaintexts: set[str] = set()
        self._decrypted_files: dict[str, bytes] = {}
        self._files_read_as_they_are: set[str] = set()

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
        """Returns a file of the build, decrypted if this or an earlier use of it calls for that.

        `role` is "patch", for a secretGenerator "env", "file" or "file:<key>", and empty for any other use.
        """
        if path not in self._decrypted_files and role and (form := _format_of_input(path, data, role)):
            self._decrypted_files[path] = self._open_input(path, data, form)
        if path in self._decrypted_files:
            return self._decrypted_files[path]
        self._files_read_as_they_are.add(path)
        return data

    def must_build_again(self) -> bool:
        """Whether the build since the last call read a file as ciphertext, and only later found it to be decrypted.

        Upstream decrypts files in place before it builds, so that every use of one gets the clear text.
        """
        read, self._files_read_as_they_are = self._files_read_as_they_are, set()
        return not read.isdisjoint(self._decrypted_files)

    def _open_input(self, path: str, data: bytes, form: Format) -> bytes:
        try:
            if len(data) > MAX_ENCRYPTED_FILE_BYTES:
                raise SopsError(f"its size ({len(data)} bytes) exceeds the limit ({MAX_ENCRYPTED_FILE_BYTES})")
            return self._opener.open_file(data, form)
        except SopsError as error:
            raise BuildFailed(f"error decrypting sources: {path} (as {form.value}): {error}") from None

    def resource(self, obj: Json) -> Json:
        """Returns the object in the clear. `obj` is never changed."""
        block = obj.get("sops")
        mac = block.get("mac") if isinstance(block, dict) else None
        if not (mac or obj.get("kind") == "Secret") or opted_out(obj):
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
        data = decode_value(value)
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
        """Returns the file that an object came from.

        Objects do not remember where they came from, but a piece of ciphertext is as good as a name.
        """
        if self._tree is None:
            return None
        for path in sorted(self._tree.reads.files):
            with suppress(TreeError):
                data = self._tree.read(path)
                if trace in data or data == content:
                    return path
        return None


def _format_of_input(path: str, data: bytes, role: str) -> Format | None:
    """Returns the format that the input's name calls for, if the file is encrypted in that format."""
    kind, _, key = role.partition(":")
    form = Format.of_name(key or path)
    if kind == "env" and form is Format.BINARY:
        form = Format.DOTENV
    if form.marks(data):
        return form
    if kind == "env" and Format.JSON.marks(data) and data.lstrip().startswith(b"{"):
        # What `sops encrypt` makes of a file whose suffix it does not know.
        raise BuildFailed(
            f"error decrypting sources: {path} is listed under envs, but was encrypted as binary or JSON; "
            "encrypt it with --input-type dotenv --output-type dotenv"
        )
    return None
