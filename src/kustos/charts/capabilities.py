"""The APIs that a chart finds in `.Capabilities.APIVersions`."""

import functools
import re
from collections.abc import Iterable
from importlib import resources

from kustos.api.objects import DesiredObject
from kustos.api.refs import CRD_KIND

_ASKED = re.compile(rb'APIVersions\.Has\s+["`]([\w./-]+)["`]')
_NAME = re.compile(r"[\w./-]+")


@functools.cache
def builtin_apis() -> frozenset[str]:
    """Returns the stable kinds of Kubernetes. On its own, helm knows their groups but no kinds."""
    table = resources.files("kustos.render.normalize").joinpath("builtin_types.txt").read_text()
    others = ("apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1/APIService")
    return frozenset(
        (*re.findall(r"^(?:[\w.]+/)?v[0-9]+/\w+", table, re.MULTILINE), *others, "apiregistration.k8s.io/v1")
    )


def apis_of(objects: Iterable[DesiredObject]) -> set[str]:
    """Returns the APIs that these objects define or use."""
    kinds = set()
    for each in objects:
        kinds.add((f"{each.ref.group}/{each.version}".lstrip("/"), each.ref.kind))
        match each.decode().get("spec") if each.ref.group_kind == CRD_KIND else None:
            case {"group": group, "names": {"kind": kind}, "versions": list(versions)}:
                served = (version for version in versions if isinstance(version, dict) and version.get("served"))
                kinds |= {(f"{group}/{version.get('name')}", str(kind)) for version in served}
    return {api for version, kind in kinds for api in (version, f"{version}/{kind}") if _NAME.fullmatch(api)}


def apis_asked_for(templates: Iterable[bytes]) -> set[str]:
    return {name.decode() for text in templates for name in _ASKED.findall(text)}
