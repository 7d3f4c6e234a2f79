"""Writes reference.md from the CRD and the controller's flags: `python docs/generate_reference.py`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from kustos.api.crd import kustomization_schema
from kustos.cli.controller.flags import GATES, OWN_FLAGS, UPSTREAM_FLAGS
from kustos.cli.controller.parser import Flag

PAGE = """\
<!-- Made by `python docs/generate_reference.py` from api/crd_fields.py and cli/controller/flags.py. Edit those. -->

# Reference

The Kustomization API (`kustomize.toolkit.fluxcd.io/v1`), and the flags, gates and variables of `kustos controller`.

## Spec

`[]` stands for each item of a list. A duration is a number with `ms`, `s`, `m` or `h`, or several: `1h30m`.

{spec}

## Status

{status}

## Flags of kustomize-controller

A value follows `=` or a space, but a boolean's only `=`. Of two values for one flag, the last wins.

{upstream_flags}

## Flags of kustos

Upstream refuses these, so remove them before [going back](swap-it-in.md#the-way-back).

{own_flags}

## Feature gates

{gates}

## Environment

| Variable | Meaning |
| --- | --- |
| `RUNTIME_NAMESPACE` | The controller's own namespace. |
| `KUBECONFIG` | Kubeconfig files, merged as kubectl merges them. |
| `SOURCE_CONTROLLER_LOCALHOST` | `HOST:PORT` to download artifacts from instead, such as a port-forward. |
| `SOURCE_WATCHER_LOCALHOST` | The same for source-watcher's artifacts. |
| `HTTPS_PROXY`, `HTTP_PROXY`, `NO_PROXY` | A proxy, and the domains, addresses and CIDR ranges that bypass it. |
| `SSL_CERT_FILE`, `SSL_CERT_DIR` | The [certificate authorities](network.md) to trust. |
| `TMPDIR` | Where artifacts are kept; `/tmp` by default. |
"""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def type_of(schema: dict[str, Any]) -> str:
    if "items" in schema:
        return f"list of {type_of(schema['items'])}"
    if "enum" in schema:
        return " or ".join(f"`{choice}`" for choice in schema["enum"])
    if "additionalProperties" in schema:
        return "map of strings"
    if "(ms|s|m|h)" in schema.get("pattern", ""):
        return "duration"
    return "time" if schema.get("format") == "date-time" else str(schema["type"])


def field_rows(schema: dict[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for name, field in schema.get("properties", {}).items():
        required = ", required" if name in schema.get("required", ()) else ""
        limit = f", at most {field['maxLength']} characters" if "maxLength" in field else ""
        yield [f"`{prefix}{name}`", type_of(field) + limit + required, field["description"]]
        yield from field_rows(field, f"{prefix}{name}.")
        yield from field_rows(field.get("items", {}), f"{prefix}{name}[].")


def flag_table(flags: Iterable[Flag]) -> str:
    rows = (
        [
            f"`{f'--{flag.name} {flag.value.word}'.strip()}`",
            flag.default and f"`{flag.default}`",
            flag.help + (" Repeatable." if flag.repeatable else ""),
        ]
        for flag in flags
    )
    return table(["Flag", "Default", "Meaning"], rows)


def reference() -> str:
    parts = kustomization_schema()["properties"]
    gates = ([f"`{name}`", f"`{str(gate.default).lower()}`", gate.help] for name, gate in GATES.items())
    return PAGE.format(
        spec=table(["Field", "Type", "Meaning"], field_rows(parts["spec"])),
        status=table(["Field", "Type", "Meaning"], field_rows(parts["status"])),
        upstream_flags=flag_table(UPSTREAM_FLAGS),
        own_flags=flag_table(OWN_FLAGS),
        gates=table(["Gate", "Default", "Meaning"], gates),
    )


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
