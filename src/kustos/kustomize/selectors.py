"""Which objects a patch's `target` picks: anchored regular expressions, and label selectors."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from kustos.kustomize.errors import BuildError
from kustos.kustomize.model import Target

_LITERAL = re.compile(r"[^\\.+*?()|\[\]{}^$]*")
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DNS_LABEL}(?:\.{_DNS_LABEL})*/)?{_NAME}")
_VALUE = re.compile(f"(?:{_NAME})?")
_WORD = r"[^\s=!(),<>]"
_REQUIREMENT = re.compile(
    rf"""\s*+(?: !\s*+(?P<absent>{_WORD}++)
        | (?P<key>{_WORD}++) \s*+
          (?: (?P<set_operator>in|notin) \s*+ \( (?P<values>[^()]*+) \)
            | (?P<operator>==|!=|[=<>]) \s*+ (?P<value>{_WORD}*+) )?
        ) \s*+ (?: ,(?=\s*+\S) | \Z)""",
    re.VERBOSE | re.ASCII,
)
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")


def is_literal(pattern: str) -> bool:
    return _LITERAL.fullmatch(pattern) is not None


@lru_cache(maxsize=1024)
def searcher(pattern: str) -> Callable[[str], bool]:
    """Whether a text holds a match. The syntax is Go's, and the time linear."""
    if is_literal(pattern):
        return lambda text: pattern in text
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        search = re2.compile(pattern.encode(errors="replace"), options).search
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise BuildError(f"not a valid regular expression: {reason}") from None
    return lambda text: search(text.encode(errors="replace")) is not None


def _matcher(pattern: str) -> Callable[[str], bool]:
    if not pattern:
        return lambda text: True
    return (lambda text: text == pattern) if is_literal(pattern) else lru_cache(searcher(f"^(?:{pattern})$"))


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "exists" | "absent":
                return (value is None) == (self.operator == "absent")
            case "!=" | "notin":
                return value not in self.values
            case "<" | ">":
                if value is None or not _INTEGER.fullmatch(value):
                    return False
                return int(value) < int(self.values[0]) if self.operator == "<" else int(value) > int(self.values[0])
        return value in self.values


def _parse(selector: str) -> list[_Requirement]:
    requirements, at = [], 0
    while at < len(selector.rstrip(" \t\r\n")):
        found = _REQUIREMENT.match(selector, at)
        if not found:
            raise BuildError(f"{selector!r} is not a valid label selector, from {selector[at:]!r}")
        at = found.end()
        if found["set_operator"]:
            values = tuple(value.strip() for value in found["values"].split(","))
            requirement = _Requirement(found["key"], found["set_operator"], values)
        elif found["operator"]:
            requirement = _Requirement(found["key"], found["operator"], (found["value"],))
        else:
            requirement = _Requirement(found["key"] or found["absent"], "exists" if found["key"] else "absent")
        if not _KEY.fullmatch(requirement.key):
            raise BuildError(f"{requirement.key!r} is not a valid key, in the selector {selector!r}")
        for value in requirement.values:
            if not _VALUE.fullmatch(value) or (requirement.operator in "<>" and not _INTEGER.fullmatch(value)):
                raise BuildError(f"{value!r} is not a valid value, in the selector {selector!r}")
        requirements.append(requirement)
    return requirements


class LabelSelector:
    """A label selector in Kubernetes' syntax, such as `app=web,tier in (a,b),!old`. Raises BuildError."""

    def __init__(self, text: str) -> None:
        self._requirements = _parse(text)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.holds(labels) for each in self._requirements)


class Selector:
    """An empty field matches anything. Raises BuildError: for a label selector, only when it is first used."""

    def __init__(
        self,
        *,
        group: str = "",
        version: str = "",
        kind: str = "",
        name: str = "",
        namespace: str = "",
        label_selector: str = "",
        annotation_selector: str = "",
    ) -> None:
        self.group, self.version, self.kind = _matcher(group), _matcher(version), _matcher(kind)
        self.name, self.namespace = _matcher(name), _matcher(namespace)
        self.reads_identity = bool(group or version or kind or name or namespace)
        self.reads_metadata = bool(label_selector or annotation_selector)
        self._texts = label_selector, annotation_selector

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(**{field: getattr(target, field) for field in target.__struct_fields__})

    @cached_property
    def _label_selectors(self) -> list[LabelSelector]:
        return [LabelSelector(text) for text in self._texts]

    def matches(self, obj: Mapping[str, Any]) -> bool:
        """Whether a finished object matches. Its namespace is taken as it is written."""
        metadata = obj.get("metadata") or {}
        group, _, version = str(obj.get("apiVersion") or "").rpartition("/")
        return (
            self.matches_type(group, version, str(obj.get("kind") or ""))
            and self.name(str(metadata.get("name") or ""))
            and self.namespace(str(metadata.get("namespace") or ""))
            and self.matches_metadata(_strings(metadata.get("labels")), _strings(metadata.get("annotations")))
        )

    def matches_type(self, group: str, version: str, kind: str) -> bool:
        return self.kind(kind) and self.group(group) and self.version(version)

    def matches_metadata(self, labels: Mapping[str, str], annotations: Mapping[str, str]) -> bool:
        on_labels, on_annotations = self._label_selectors
        return on_labels.matches(labels) and on_annotations.matches(annotations)


def _strings(values: Any) -> dict[str, str]:
    if not isinstance(values, dict):
        return {}
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in values.items()}
