"""Decrypt the values of a document with its data key."""

import binascii
import re

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from kustos.sops.errors import SopsError
from kustos.sops.metadata import Rule
from kustos.sops.tree import MAX_DEPTH, Branch, Comment, Node, Timestamp, to_bytes, to_text

_OPENING = "ENC[AES256_GCM,"
_ENCRYPTED = re.compile(r"ENC\[AES256_GCM,data:([^,]+),iv:([^,]+),tag:([^,]+),type:([a-z]+)\]")
_BOOLEANS = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)

Path = tuple[str, ...]


class Values:
    """Decrypts the values of one file.

    Each value is authenticated with its path. The file's MAC is not checked, since a build edits the rest.
    """

    def __init__(self, data_key: bytes, rule: Rule, plaintexts: set[str]) -> None:
        if len(data_key) != 32:
            raise SopsError("the data key is damaged: it is not 32 bytes long")
        self._cipher = AESGCM(data_key)
        self._rule = rule
        self._plaintexts = plaintexts

    def decrypt(self, document: Branch) -> Branch:
        return self._branch(document, (), matched=False, depth=0)

    def _branch(self, branch: Branch, path: Path, matched: bool, depth: int) -> Branch:
        plain = Branch([])
        for entry in branch.entries:
            if isinstance(entry, Comment):
                plain.entries.append(self._comment(entry, path))
            else:
                key, child = entry
                value = self._node(child, (*path, key), matched or self._rule.matches(key), depth + 1)
                if isinstance(value, Comment):
                    raise SopsError(f"the value of {_show((*path, key))} is damaged: it is marked as a comment")
                plain.entries.append((key, value))
        return plain

    def _node(self, node: Node, path: Path, matched: bool, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise SopsError(f"nested more than {MAX_DEPTH} deep")
        if isinstance(node, Branch):
            return self._branch(node, path, matched, depth)
        if isinstance(node, list):
            return [self._node(child, path, matched, depth + 1) for child in node]
        if isinstance(node, Comment):
            return self._comment(node, path)
        if self._rule.by_comment:
            encrypted = isinstance(node, str) and node.startswith(_OPENING)
        else:
            encrypted = matched != self._rule.inverted and node is not None and node != ""
        return self._open(node, path) if encrypted else node

    def _comment(self, comment: Comment, path: Path) -> Comment:
        """Decrypts a comment. Old versions of sops left comments in the clear, so one that does not open is kept."""
        if not comment.text.startswith(_OPENING):
            return comment
        try:
            opened = self._open(comment.text, path)
        except SopsError:
            return comment
        return opened if isinstance(opened, Comment) else comment

    def _open(self, value: Node, path: Path) -> Node:
        match = _ENCRYPTED.match(value) if isinstance(value, str) else None
        if match is None:
            raise SopsError(
                f"the value of {_show(path)} does not match sops' data format, though the metadata says that it is "
                "encrypted: it is damaged, or was added or changed after encryption"
            )
        try:
            data, nonce, tag = (binascii.a2b_base64(part, strict_mode=True) for part in match.group(1, 2, 3))
            text = to_text(self._cipher.decrypt(nonce, data + tag, to_bytes(":".join(path) + ":")))
        except (ValueError, InvalidTag):
            raise SopsError(
                f"the value of {_show(path)} fails authentication: it is damaged, was moved or renamed after "
                "encryption, or comes from another file"
            ) from None
        kind = match.group(4)
        if kind != "comment":
            self._plaintexts.add(text.lower() if kind == "bool" else text)
        try:
            return _typed(text, kind)
        except (ValueError, KeyError):
            raise SopsError(f"the value of {_show(path)} is damaged: it is not of type '{kind}'") from None


def _typed(text: str, kind: str) -> Node:
    match kind:
        case "str" | "bytes":
            return text
        case "int":
            return int(text)
        case "float":
            return float(text)
        case "bool":
            return _BOOLEANS[text.lower()]
        case "time" if re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+][\d:]+)", text):
            return Timestamp(text)
        case "comment":
            return Comment(text)
    raise ValueError(kind)


def _show(path: Path) -> str:
    return f"'{'.'.join(path)}'"
