"""What all Kubernetes objects have in common."""

import functools
import time
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]


class Model(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """A part of an API object. Unknown fields are passed over."""


class Key(NamedTuple):
    """An object of a known kind. The namespace is empty at cluster scope."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class ObjectMeta(Model, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: tuple[str, ...] = ()

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    def annotation(self, name: str) -> str | None:
        return self.annotations.get(name) if self.annotations else None


class Condition(Model, frozen=True):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: str
    observed_generation: int = 0


def timestamp(seconds: float | None = None) -> str:
    return _timestamp(int(time.time() if seconds is None else seconds))


@functools.lru_cache(2)
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def split_api_version(api_version: str) -> tuple[str, str]:
    """Returns the group and the version."""
    group, _, version = api_version.rpartition("/")
    return group, version


def version_number(resource_version: str) -> int:
    """Orders the versions of one kind. Aggregated APIs may use other forms, which all count as 0."""
    return int(resource_version) if resource_version.isdecimal() else 0
