"""Which documents of a build are objects, and what is done to each before it is applied."""

import re
from collections.abc import Iterable
from typing import Any

from kustos.render.normalize import scalars
from kustos.render.normalize.schema import kind_converter

# Sent as written: through their types, an aggregated role's absent rules would become null and be reset.
_UNTOUCHED = {("rbac.authorization.k8s.io/v1", "Role"), ("rbac.authorization.k8s.io/v1", "ClusterRole")}
_TEMPLATE_PORTS = ("spec", "template", "spec", "containers", "ports")
# A port's protocol is part of its key in server-side apply. Upstream fills it in for these alone.
_PORTS = {
    ("v1", "Pod"): ("spec", "containers", "ports"),
    ("v1", "Service"): ("spec", "ports"),
    ("apps/v1", "DaemonSet"): _TEMPLATE_PORTS,
    ("apps/v1", "Deployment"): _TEMPLATE_PORTS,
    ("apps/v1", "ReplicaSet"): _TEMPLATE_PORTS,
    ("apps/v1", "StatefulSet"): _TEMPLATE_PORTS,
    ("batch/v1", "Job"): _TEMPLATE_PORTS,
    ("batch/v1", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE_PORTS),
}
_CA_BUNDLE = ("spec", "conversion", "webhook", "clientConfig", "caBundle")
_PEM_CERTIFICATE = re.compile(rb"^-----BEGIN CERTIFICATE-----\s*$([^-]*)^-----END CERTIFICATE-----", re.MULTILINE)


def read_objects(documents: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Unwraps lists, and leaves out kustomization files and whatever lacks an apiVersion, a kind or a name."""
    objects = []
    for document in documents:
        if isinstance(items := document.get("items"), list):
            for index, item in enumerate(items):
                if not _is_object(item):
                    owner = f"{document.get('kind')}/{_dig(document, ('metadata', 'name'))}"
                    raise ValueError(f"{owner}: items[{index}] lacks an apiVersion, a kind or a name")
            objects += items
        elif _is_object(document) and not _is(document, "kustomize.config.k8s.io", "kustomization"):
            objects.append(document)
    return objects


def normalize(obj: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns the object to send, and the paths of the unknown fields that were dropped from it.

    `obj` is not changed, but the result may share parts with it. Raises ValueError, naming the field and
    never its value, where a built-in kind holds a value of the wrong type.
    """
    key = (str(obj.get("apiVersion")), str(obj.get("kind")))
    if key in _UNTOUCHED:
        return obj, []
    is_definition = _is(obj, "apiextensions.k8s.io", "customresourcedefinition")
    result = {name: value for name, value in obj.items() if name != "status" or is_definition}
    dropped: list[str] = []
    if convert := kind_converter(*key):
        result = convert(result, None, dropped)
    if key in _PORTS:
        _default_protocols(result, _PORTS[key])
    elif key == ("v1", "Secret") and (strings := result.pop("stringData", None)):
        encoded = {name: scalars.encode_base64(text.encode(errors="replace")) for name, text in strings.items()}
        result["data"] = result.get("data", {}) | encoded
    elif is_definition and _is_placeholder_bundle(_dig(result, _CA_BUNDLE)):
        result = _without(result, _CA_BUNDLE)
    result["metadata"] = {**(result.get("metadata") or {}), "creationTimestamp": None}
    return result, dropped


def _is_object(value: Any) -> bool:
    parts = (_dig(value, path) for path in (("apiVersion",), ("kind",), ("metadata", "name")))
    return all(isinstance(part, str) and part for part in parts)


def _is(obj: dict[str, Any], group: str, lower_kind: str) -> bool:
    return str(obj.get("kind")).lower() == lower_kind and str(obj.get("apiVersion")).startswith(group + "/")


def _default_protocols(value: Any, path: tuple[str, ...]) -> None:
    if isinstance(value, list):
        for item in value:
            _default_protocols(item, path)
    elif value is not None:
        if path:
            _default_protocols(value.get(path[0]), path[1:])
        else:
            value.setdefault("protocol", "TCP")


def _is_placeholder_bundle(bundle: Any) -> bool:
    """Charts ship a dummy for an injector to replace, which the API server refuses on an established CRD."""
    if not isinstance(bundle, str) or not bundle:
        return False
    try:
        pem = scalars.decode_base64(bundle)
    except ValueError:
        return True
    return bool(pem) and not any(map(_is_certificate, _PEM_CERTIFICATE.findall(pem)))


def _is_certificate(pem_body: bytes) -> bool:
    from cryptography import x509  # Slow to import, and seldom needed.

    try:
        x509.load_der_x509_certificate(scalars.decode_base64("".join(pem_body.decode().split())))
    except (ValueError, x509.InvalidVersion):
        return False
    return True


def _dig(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _without(mapping: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    if len(path) == 1:
        return {key: value for key, value in mapping.items() if key != path[0]}
    return mapping | {path[0]: _without(mapping[path[0]], path[1:])}
