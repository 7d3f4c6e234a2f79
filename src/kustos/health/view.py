"""Tolerant reading of a live object: a custom resource can hold anything in any field."""

from typing import Any, NamedTuple


class UnreadableStatus(Exception):
    """The object's status has a shape from which no verdict follows."""


class Condition(NamedTuple):
    type: str
    status: str
    reason: str
    message: str

    def __str__(self) -> str:
        cause = ": ".join(part for part in (self.reason, self.message) if part)
        return f"{self.type}={self.status} ({cause})" if cause else f"{self.type}={self.status}"


class View:
    """An object whose fields are read by dotted path."""

    def __init__(self, obj: dict[str, Any]) -> None:
        self.obj = obj
        self.group = self.text("apiVersion").rpartition("/")[0]
        self.kind = self.text("kind")

    def get(self, path: str) -> Any:
        value: Any = self.obj
        for key in path.split("."):
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def text(self, path: str) -> str:
        value = self.get(path)
        return value if isinstance(value, str) else ""

    def count(self, path: str, default: int = 0) -> int:
        value = self.get(path)
        return value if type(value) is int else default

    def generation_lag(self, seen: object) -> str | None:
        """Says so when the object's controller has reported on a generation other than the latest."""
        wanted = self.get("metadata.generation")
        if type(wanted) is int and type(seen) is int and wanted != seen:
            return f"generation {wanted} is not observed yet (status.observedGeneration is {seen})"
        return None

    def conditions(self) -> list[Condition]:
        if not isinstance(self.obj.get("status"), dict | None):
            raise UnreadableStatus("status is not an object")
        entries = self.get("status.conditions")
        if not isinstance(entries, list | None):
            raise UnreadableStatus("status.conditions is not a list")
        return [_condition(entry, f"status.conditions[{index}]") for index, entry in enumerate(entries or ())]

    def condition(self, type_: str, status: str) -> Condition | None:
        return next((c for c in self.conditions() if c.type == type_ and c.status == status), None)


def _condition(entry: Any, path: str) -> Condition:
    if not isinstance(entry, dict | None):
        raise UnreadableStatus(f"{path} is not an object")
    values = [(entry or {}).get(name) for name in Condition._fields]
    for name, value in zip(Condition._fields, values, strict=True):
        if not isinstance(value, str | None):
            raise UnreadableStatus(f"{path}.{name} is not a string")
    return Condition._make(value or "" for value in values)
