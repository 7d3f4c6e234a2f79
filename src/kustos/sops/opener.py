"""Decrypts the files and objects of one build."""

from typing import Any

from kustos.sops import formats
from kustos.sops.data_key import DataKeys, describe
from kustos.sops.errors import SopsError
from kustos.sops.formats import Format
from kustos.sops.keys import Keyring, Unwrap
from kustos.sops.metadata import Metadata
from kustos.sops.tree import Branch, from_plain, to_plain


class Opener:
    """Decrypts the files and objects of one build, and collects what must be masked afterwards."""

    def __init__(self, keyring: Keyring, unwrap: Unwrap | None = None) -> None:
        self._data_keys = DataKeys(keyring, unwrap)
        self.plaintexts: set[str] = set()

    @property
    def ran_programs(self) -> bool:
        """Whether an age plugin or a key command was run, whose answer may be another next time."""
        return self._data_keys.ran_programs

    def open_file(self, data: bytes, source: Format, target: Format | None = None) -> bytes:
        """Returns what `sops decrypt --ignore-mac` prints, given these input and output types."""
        try:
            documents, metadata = formats.read(data, source)
            return formats.write(self._decrypt(documents, metadata), target or source)
        except RecursionError:
            raise SopsError("nested too deeply") from None
        except UnicodeEncodeError:
            raise SopsError("holds half of a UTF-16 surrogate pair") from None

    def open_object(self, obj: dict[str, Any]) -> dict[str, Any]:
        """Returns a decrypted copy of a parsed document, without its `sops` field."""
        try:
            document = Branch([(key, from_plain(value)) for key, value in obj.items() if key != "sops"])
            plain: dict[str, Any] = to_plain(self._decrypt([document], obj.get("sops"))[0])
        except RecursionError:
            raise SopsError("nested too deeply") from None
        return plain

    def _decrypt(self, documents: list[Branch], raw_metadata: Any) -> list[Branch]:
        from kustos.sops.values import Values

        metadata = Metadata.parse(raw_metadata)
        data_key, recipients = self._data_keys.recover(metadata)
        try:
            values = Values(data_key, metadata.rule, self.plaintexts)
            return [values.decrypt(document) for document in documents]
        except SopsError as error:
            raise SopsError(f"{error} (data key from {', '.join(map(describe, recipients))})") from None
