"""Derive the engine's table of merge keys and scopes from the Kubernetes schema that kustomize embeds.

    python tools/derive_kustomize_schema.py KUSTOMIZE_SOURCE > src/kustos/kustomize/schema.json

The table is an OpenAPI document pruned to the fields that lead to a merged list.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import yaml

KINDS = "x-kubernetes-group-version-kind"
STRATEGY = "x-kubernetes-patch-strategy"
KEPT = (STRATEGY, "x-kubernetes-patch-merge-key", "x-kubernetes-list-map-keys")


def message(data: bytes) -> dict[int, list[bytes]]:
    """The length-delimited fields of a protobuf message, by number."""
    fields, at = defaultdict(list), 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
            if data[at - 1] < 128:
                return value

    while at < len(data):
        number, wire = divmod(varint(), 8)
        size = varint() if wire in (0, 2) else {1: 8, 5: 4}[wire]
        if wire == 2:
            fields[number].append(data[at : at + size])
        at += size if wire else 0
    return fields


def named(entries: list[bytes]) -> dict[str, dict[int, list[bytes]]]:
    return {entry[1][0].decode(): message(entry[2][0]) for entry in map(message, entries)}


def extensions(entries: list[bytes]) -> dict:
    return {name: yaml.safe_load(value[2][0]) for name, value in named(entries).items()}


def schema(fields: dict[int, list[bytes]]) -> dict:
    """Field numbers are those of gnostic's OpenAPIv2.proto."""
    result = extensions(fields[31])
    if fields[1]:
        result["$ref"] = fields[1][0].decode()
    if fields[21] and (inner := message(fields[21][0])[1]):
        result["additionalProperties"] = schema(message(inner[0]))
    if fields[23]:
        result["items"] = schema(message(message(fields[23][0])[1][0]))
    if fields[25]:
        result["properties"] = {name: schema(value) for name, value in named(message(fields[25][0])[1]).items()}
    return result


def prune(node: dict, useful: set[str]) -> dict:
    if "$ref" in node:
        return {"$ref": node["$ref"]} if node["$ref"].rpartition("/")[2] in useful else {}
    if "items" in node and "merge" in node.get(STRATEGY, "").split(","):
        return {key: node[key] for key in KEPT if key in node} | {
            "type": "array",
            "items": prune(node["items"], useful),
        }
    properties = {name: kept for name, value in node.get("properties", {}).items() if (kept := prune(value, useful))}
    others = prune(node["additionalProperties"], useful) if node.get("additionalProperties") else {}
    return {key: value for key, value in (("properties", properties), ("additionalProperties", others)) if value}


def type_name(gvk: dict) -> str:
    return f"{gvk['group']}/{gvk['version']} {gvk['kind']}".lstrip("/")


def main(source: Path) -> None:
    document = message((source / "kyaml/openapi/kubernetesapi/v1_21_2/swagger.pb").read_bytes())
    definitions = {name: schema(value) for name, value in named(message(document[9][0])[1]).items()}
    definitions |= json.loads((source / "kyaml/openapi/kustomizationapi/swagger.json").read_text())["definitions"]
    pruned: dict[str, dict] = {}
    while pruned != (grown := {name: kept for name, full in definitions.items() if (kept := prune(full, set(pruned)))}):
        pruned = grown
    kinds = {type_name(gvk): name for name in pruned for gvk in definitions[name].get(KINDS, [])}
    namespaced: dict[str, bool] = {}
    for path, item in named(message(document[8][0])[2]).items():
        if item[2] and (gvk := extensions(message(item[2][0])[13]).get(KINDS)):
            namespaced[type_name(gvk)] = namespaced.get(type_name(gvk), False) or "namespaces/{namespace}" in path

    sections = []
    for title, table in (("namespaced", namespaced), ("kinds", kinds), ("definitions", pruned)):
        rows = (f"{json.dumps(key)}:{json.dumps(table[key], separators=(',', ':'))}" for key in sorted(table))
        sections.append(f'"{title}":{{\n' + ",\n".join(rows) + "\n}")
    print("{" + ",\n".join(sections) + "}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
