"""The env files of generators. Kustomize takes all after the first `=` as the value, where a shell would not."""

import codecs
import re
from collections.abc import Iterator

from kustos.kustomize.context import Context
from kustos.kustomize.errors import BuildError
from kustos.yamlio.reader import to_utf8

_LONGEST_LINE = 65535
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_QUOTED = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+')(?=\s*+(?:#|$))""")
_COMMENT = re.compile(r"[ \t]#")


def read_env_file(data: bytes, name: str, context: Context) -> Iterator[tuple[str, bytes]]:
    """Gives the keys and values that kustomize reads, and warns where the author probably meant something else."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = to_utf8(data, name)
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).split(b"\n"), 1):
        where = f"{name}:{number}"
        if len(line) > _LONGEST_LINE:
            problem = "kustomize stops at a line of 64 KiB, so this line and all after it are left out"
            context.warn(f"{where}: {problem}; put the value in a file of its own, under files", input_lost=True)
            return
        try:
            text = line.removesuffix(b"\r").decode().lstrip(_SPACES)
        except UnicodeDecodeError:
            raise BuildError(f"{where}: not valid UTF-8") from None
        if "\r" in text.rstrip("\r"):
            context.warn(f"{where}: kustomize does not end a line at a lone CR; save the file with LF or CRLF")
        key, _, value = text.partition("=")
        if key and not key.startswith("#"):
            if extras := _kept_by_kustomize_alone(value):
                context.warn(f"{where}: the value of {key!r} includes {' and '.join(extras)}, as in kustomize")
            yield key, value.encode()


def _kept_by_kustomize_alone(value: str) -> list[str]:
    """Names the parts of a value that a shell or a dotenv library would leave out."""
    bare = value.strip(_SPACES)
    quoted = _QUOTED.match(bare)
    parts = {
        "its leading spaces": bare and value[0] in _SPACES,
        "its quotes": quoted,
        "its trailing comment": bare[quoted.end() :] if quoted else _COMMENT.search(value),
        "its trailing spaces": value != value.rstrip(_SPACES),
    }
    return [part for part, present in parts.items() if present]
