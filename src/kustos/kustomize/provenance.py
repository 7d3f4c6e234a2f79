"""The annotations of `buildMetadata`: where an object came from, and which transformers ran over it."""

import posixpath
from collections.abc import Iterable
from textwrap import indent
from typing import NamedTuple

from kustos.kustomize.remote import RemoteError
from kustos.kustomize.remote.urls import is_remote, parse_git_url
from kustos.kustomize.resource import Resource
from kustos.yamlio import dump
from kustos.yamlio.reader import load_first_yaml11

ORIGIN = "config.kubernetes.io/origin"
TRANSFORMATIONS = "alpha.config.kubernetes.io/transformations"


class Origin(NamedTuple):
    path: str = ""
    repo: str = ""
    ref: str = ""

    def below(self, ref: str) -> "Origin":
        if is_remote(ref):
            try:
                url = parse_git_url(ref)
            except RemoteError:
                pass
            else:
                # The odd word is kustomize's, for a URL that names no folder.
                folder = posixpath.normpath(url.folder)
                return Origin("notCloned" if folder == "." else folder, url.repository, _stated(url.ref, ref))
        return self._replace(path=posixpath.normpath(f"{self.path}/{ref}" if self.path else ref))

    def of_file(self) -> str:
        return _lines(path=self.path, repo=self.repo, ref=self.ref)

    def of_plugin(self, api_version: str, kind: str, name: str = "", namespace: str = "") -> str:
        """Returns the origin of a plugin that the file at this origin configures."""
        plugin = _lines(apiVersion=api_version, kind=kind, name=name, namespace=namespace)
        return _lines(repo=self.repo, ref=self.ref, configuredIn=self.path) + "configuredBy:\n" + indent(plugin, "  ")


def _stated(git_ref: str, url: str) -> str:
    return "" if git_ref == "HEAD" and "=HEAD" not in url else git_ref


def _lines(**fields: str) -> str:
    return "".join(dump({name: value}) for name, value in fields.items() if value)


def origin_of_plugin(config: Resource) -> str:
    """Returns a plugin's origin, which is empty unless the build tracks origins."""
    text = config.annotations().get(ORIGIN)
    fields = load_first_yaml11(text, ORIGIN) if text else None
    if not isinstance(fields, dict):
        return ""
    origin = Origin(*(str(fields.get(name, "")) for name in Origin._fields))
    return origin.of_plugin(config.api_version, config.kind, config.name, config.namespace)


def record_generator(resources: Iterable[Resource], origin: str) -> None:
    for resource in resources:
        resource.set_annotations({ORIGIN: origin} | resource.annotations())


def record_transformer(resources: Iterable[Resource], origin: str) -> None:
    entry = "- " + indent(origin, "  ")[2:]
    for resource in resources:
        annotations = resource.annotations()
        if ORIGIN in annotations:
            annotations[TRANSFORMATIONS] = annotations.get(TRANSFORMATIONS, "") + entry
        else:
            annotations[ORIGIN] = origin
        resource.set_annotations(annotations)
