"""Dotenv as SOPS has it: no quoting, and `\\n` for a newline."""

from kustos.sops.errors import SopsError
from kustos.sops.formats.flat import flat_text
from kustos.sops.tree import Branch, Comment


def read(text: str) -> list[Branch]:
    document = Branch([])
    for number, line in enumerate(text.split("\n"), 1):
        line = line.rstrip() if "ENC[" in line or line.startswith("sops_") else line
        key, equals, value = line.partition("=")
        if line.startswith("#"):
            document.entries.append(Comment(line[1:]))
        elif value.startswith(('"ENC[AES', "'ENC[AES")):
            raise SopsError(f"line {number}: the encrypted value has been put in quotes; remove them")
        elif equals:
            document.entries.append((key, value.replace("\\n", "\n")))
        elif line.strip():
            raise SopsError(f"line {number}: invalid dotenv: no '='")
    return [document]


def write(documents: list[Branch]) -> str:
    lines = []
    for entry in documents[0].entries:
        if isinstance(entry, Comment):
            lines.append(f"#{entry.text}\n")
            continue
        key, value = entry
        if isinstance(value, Branch | list | Comment):
            raise SopsError(f"dotenv cannot hold the nested value of '{key}'")
        lines.append(f"{key}=" + flat_text(value).replace("\n", "\\n") + "\n")
    return "".join(lines)
