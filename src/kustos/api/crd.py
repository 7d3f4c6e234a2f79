"""The Kustomization CRD. Its structure comes from the types, so that the two cannot drift apart."""

import copy
from typing import Any

from msgspec import inspect

from kustos.api.crd_fields import FIELDS
from kustos.api.kustomization import KustomizationSpec, KustomizationStatus

_GROUP = "kustomize.toolkit.fluxcd.io"
_READY = '.status.conditions[?(@.type=="Ready")]'


def kustomization_crd() -> dict[str, Any]:
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
            {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
            {"name": "Status", "type": "string", "jsonPath": f"{_READY}.message"},
        ],
        "schema": {"openAPIV3Schema": kustomization_schema()},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"kustomizations.{_GROUP}", "annotations": {f"{_GROUP}/substitute": "disabled"}},
        "spec": {
            "group": _GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": "Kustomization",
                "listKind": "KustomizationList",
                "plural": "kustomizations",
                "singular": "kustomization",
                "shortNames": ["ks"],
                "categories": ["all", "fluxcd", "fluxcd-appliers"],
            },
            "versions": [version],
        },
    }


def kustomization_schema() -> dict[str, Any]:
    return {
        "type": "object",
        "description": "A folder of a source, built with kustomize and kept applied to a cluster.",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _schema(inspect.type_info(KustomizationSpec), "spec"),
            "status": _schema(inspect.type_info(KustomizationStatus), "status"),
        },
    }


def _schema(info: inspect.Type, path: str) -> dict[str, Any]:
    return _structure(info, path) | copy.deepcopy(FIELDS.get(path, {}))


def _structure(info: inspect.Type, path: str) -> dict[str, Any]:
    match info:
        case inspect.UnionType(types=types):
            (present,) = (member for member in types if not isinstance(member, inspect.NoneType))
            return _structure(present, path)
        case inspect.StructType(fields=fields):
            properties = {field.encode_name: _schema(field.type, f"{path}.{field.encode_name}") for field in fields}
            return {"type": "object", "properties": properties}
        case inspect.ListType(item_type=item) | inspect.VarTupleType(item_type=item):
            return {"type": "array", "items": _schema(item, f"{path}[]")}
        case inspect.DictType(value_type=value):
            return {"type": "object", "additionalProperties": _structure(value, path)}
        case inspect.StrType() | inspect.LiteralType():
            return {"type": "string"}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType():
            return {"type": "integer", "format": "int64"}
    raise TypeError(f"{path} has a type that a CRD cannot express: {info}")
