"""The last steps for a built object: owner labels, normalisation, `commonMetadata` and `spec.ignore`."""

import base64
import contextlib
from collections.abc import Iterator

import msgspec

from kustos.api.errors import ReconcileError
from kustos.api.kustomization import IgnoreRule
from kustos.api.meta import Json
from kustos.api.names import OWNER_NAME, OWNER_NAMESPACE
from kustos.api.objects import DesiredObject, Mark, marks_of
from kustos.api.refs import ObjectRef
from kustos.kustomize.errors import BuildError
from kustos.kustomize.selectors import Selector
from kustos.render.model import RenderInputs
from kustos.render.normalize import normalize


class Finisher:
    def __init__(self, inputs: RenderInputs) -> None:
        self._owner = {OWNER_NAME: inputs.name, OWNER_NAMESPACE: inputs.namespace} if inputs.name else {}
        self._common = inputs.spec.common_metadata
        self._ignore = [(_selector(rule, index), rule.paths) for index, rule in enumerate(inputs.spec.ignore)]
        self.warnings: list[str] = []

    def finish(self, obj: Json, *, normalized: bool = True) -> DesiredObject:
        ref = ObjectRef.of(obj)
        obj = self._with(obj, "labels", self._owner)
        if normalized:
            try:
                obj, dropped = normalize(obj)
                self.warnings += [f"{ref}: unknown field {path} was dropped" for path in dropped]
            except ValueError as error:
                # One that is never applied need not be valid.
                if not marks_of(obj) & Mark.IGNORE:
                    raise ReconcileError(f"{ref} validation error: {error}") from None
        if self._common:
            obj = self._with(self._with(obj, "labels", self._common.labels), "annotations", self._common.annotations)
        ignored = [path for selector, paths in self._ignore if selector.matches(obj) for path in paths]
        return DesiredObject.of(obj, dict.fromkeys(ignored))

    def _with(self, obj: Json, part: str, added: dict[str, str] | None) -> Json:
        if not added:
            return obj
        own = obj["metadata"].get(part) or {}
        if not isinstance(own, dict):
            own, problem = {}, "they are not a mapping"
        else:
            wrong = next((key for key, value in own.items() if not isinstance(value, str | None)), None)
            problem = "" if wrong is None else f"the value of {wrong} is not a string; put it in quotes"
        if problem:
            # Upstream drops them silently. To refuse the object would stop a repository that applies today.
            self.warnings.append(f"{ObjectRef.of(obj)}: all its own {part} were dropped, since {problem}")
        kept = {} if problem else {key: value or "" for key, value in own.items()}
        return obj | {"metadata": obj["metadata"] | {part: kept | added}}


def _selector(rule: IgnoreRule, index: int) -> Selector:
    try:
        selector = Selector(**msgspec.structs.asdict(rule.target)) if rule.target else Selector()
        selector.matches_metadata({}, {})  # Label selectors are parsed on first use.
    except BuildError as error:
        raise ReconcileError(f"spec.ignore[{index}].target: {error}") from None
    return selector


def secret_values(obj: Json) -> Iterator[str]:
    """Yields the values of a Secret, however malformed."""
    if obj.get("kind") != "Secret":
        return
    for part in ("data", "stringData"):
        values = obj.get(part)
        for value in values.values() if isinstance(values, dict) else (values,):
            if value is None:
                continue
            text = str(value)
            if part == "data":
                # The masker derives the base64 from the plain value.
                with contextlib.suppress(ValueError):
                    text = base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="surrogateescape")
            yield text
