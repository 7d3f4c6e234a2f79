"""`spec.postBuild`: substituting variables in the built objects."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kustos.api.errors import BuildFailed
from kustos.api.meta import Json, split_api_version
from kustos.api.names import GROUP
from kustos.api.refs import ObjectRef
from kustos.envsubst import Expander, SubstitutionError, UnsetVariable
from kustos.render.model import RenderInputs
from kustos.yamlio import YamlError, dump
from kustos.yamlio.nodes import Unquoted, to_plain
from kustos.yamlio.reader import load_first_yaml11

_OPT_OUT = f"{GROUP}/substitute"
_NAME = re.compile(r"[_A-Za-z][_A-Za-z0-9]*")
_REFERENCE = re.compile(rf"\$\{{({_NAME.pattern})\}}")
_SHORTEST_PART = 4  # Anything shorter between two variables is a separator.
_EXPANDS = re.compile(rb"\$[${]")
# What makes YAML drop the rest of a plain scalar or its first word: a comment, an anchor, a tag or a block header.
_DROPS_TEXT = re.compile(r"(?:^|\s)#|^(?:&|!(?!!(?:str|int|float|bool|binary) )|[|>])")
_NULLS = ("~", "null", "Null", "NULL")

Postpone = Callable[[str, bool], bool]


class Substitution:
    """Substitutes variables in objects. `postpone` is as in `Expander`."""

    def __init__(self, inputs: RenderInputs, postpone: Postpone | None = None) -> None:
        post_build = inputs.spec.post_build
        self._variables = inputs.variables | ((post_build and post_build.substitute) or {})
        self._inputs = inputs
        always = bool(post_build and post_build.substitute_strategy == "Always")
        self._active = bool(post_build and (self._variables or always or postpone))
        self._bad_name = next((name for name in sorted(self._variables) if not _NAME.fullmatch(name)), None)
        one_line = {name: value.replace("\n", "") for name, value in self._variables.items()}
        self._in_yaml = Expander(one_line, strict=inputs.strict, postpone=postpone)
        self._in_strings = Expander(self._variables, strict=inputs.strict, postpone=postpone)
        self.warnings: list[str] = []

    @property
    def derived_secrets(self) -> Iterator[str]:
        """What the string functions made of secret variables."""
        secret = set(self._inputs.secret_values)
        for expander in (self._in_yaml, self._in_strings):
            for name, results in expander.derived.items():
                if self._variables[name] in secret:
                    yield from results

    @property
    def needs_quoting(self) -> bool:
        """Whether the build must say which strings were written without quotes."""
        return self._active and self._inputs.typed_substitution

    def literal_parts(self, secret: str) -> list[str]:
        """Returns a secret value without its references to set variables, whose names a warning must be able to say."""
        parts = _REFERENCE.sub(lambda match: "\0" if match[1] in self._variables else match[0], secret)
        return [secret] if parts == secret else [each for each in parts.split("\0") if len(each) >= _SHORTEST_PART]

    def apply(self, obj: Json, is_secret: Callable[[str], bool]) -> Json:
        if not self._active or _opted_out(obj):
            return to_plain(obj) if self.needs_quoting else obj
        if self._bad_name is not None:
            pattern = "^[_[:alpha:]][_[:alpha:][:digit:]]*$"
            raise _failure(obj, f"'{self._bad_name}' var name is invalid, must match '{pattern}'")
        try:
            if self._inputs.typed_substitution:
                result = self._by_scalar(obj)
            elif _EXPANDS.search(msgspec.json.encode(obj)):
                # Upstream works on the printed object, so that its quoting, not the author's, decides each type.
                result = load_first_yaml11(self._in_yaml.expand(dump(obj)), "")
            else:
                return obj
        except (SubstitutionError, YamlError) as error:
            raise _failure(obj, self._explain(obj, error, is_secret)) from None
        if not isinstance(result, dict):
            raise _failure(obj, "the result is not an object")
        self.warnings += self._lost_values(obj)
        return result

    def _lost_values(self, obj: Json) -> Iterator[str]:
        """Yields a warning for each field that YAML empties or cuts short, by taking a value for its own syntax."""
        typed = self._inputs.typed_substitution
        for path, text in _strings(obj, ""):
            if (typed and not isinstance(text, Unquoted)) or not (lost := self._loss(text, obj["kind"] == "Secret")):
                continue
            results = self._in_yaml.results(text)
            suspects = [name for name, result in results if _DROPS_TEXT.search(result.strip())]
            names = " and ".join(f"${{{name}}}" for name in dict.fromkeys(suspects or dict(results)))
            remedy = "write the field in quotes"
            if not typed:
                remedy += " and annotate the Kustomization with kustos/substitute: typed"
                remedy += ", or put single quotes around the variable's value" if text == names else ""
            cause = f"YAML takes part of the value of {names} for its own syntax"
            yield f"{ObjectRef.of(obj)}: {path} is {lost} after substitution, since {cause}; {remedy}"

    def _loss(self, text: str, in_secret: bool) -> str:
        """Returns "empty" or "cut short" if YAML drops some of the substituted text, and else an empty string."""
        try:
            meant = self._in_yaml.expand(text).strip()
            # A value in quotes or brackets is meant as YAML, and so is a null outside a Secret.
            if meant.startswith(tuple("'\"[{")) or not (_DROPS_TEXT.search(meant) or (in_secret and meant in _NULLS)):
                return ""
            if dump({"value": str(text)}).startswith(("value: '", 'value: "', "value: |")):
                return ""
            result = self._as_yaml(text)
        except (SubstitutionError, YamlError):  # the field makes sense only together with its neighbours
            return ""
        return "empty" if result in (None, "") else "" if result == meant else "cut short"

    def _by_scalar(self, value: Any) -> Any:
        if isinstance(value, dict):
            expanded = {self._string(key): self._by_scalar(item) for key, item in value.items()}
            if len(expanded) < len(value):
                raise SubstitutionError("two keys of one mapping become the same")
            return expanded
        if isinstance(value, list):
            return [self._by_scalar(item) for item in value]
        if isinstance(value, Unquoted):
            return self._as_yaml(value)
        return self._string(value) if isinstance(value, str) else value

    def _string(self, text: str) -> str:
        if "$" not in text:
            return text
        expanded = self._in_strings.expand(text)
        if re.search("[\ud800-\udfff]", expanded):
            raise SubstitutionError("the value of a variable is not UTF-8")
        return expanded

    def _as_yaml(self, text: str) -> Any:
        """Reads text as one scalar, typed as upstream would type it, but unable to reach its neighbours."""
        document = load_first_yaml11(self._in_yaml.expand(dump({"value": str(text)})), "")
        if not isinstance(document, dict) or len(document) != 1:
            raise SubstitutionError("the value of a variable adds fields to the object")
        return document["value"]

    def _explain(self, obj: Json, error: Exception, is_secret: Callable[[str], bool]) -> str:
        """Returns the message for a failed substitution.

        A line of the printed object would mean nothing to its author, so find the field that fails alone.
        """
        for path, text in _strings(obj, ""):
            quoted = self._inputs.typed_substitution and not isinstance(text, Unquoted)
            try:
                self._string(text) if quoted else self._as_yaml(text)
            except (SubstitutionError, YamlError) as own:
                if isinstance(own, UnsetVariable) and is_secret(text):
                    # It may be no variable at all, but a piece of a password.
                    return f"variable substitution failed: variable not set (strict mode), in the decrypted {path}"
                return f"{_cause(own)}, in {path}"
        return _cause(error)


def _cause(error: Exception) -> str:
    if isinstance(error, YamlError):
        return f"the YAML is invalid once variables are substituted: {error.problem}"
    return f"variable substitution failed: {error}"


def _strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key in sorted(value):
            inner = f"{path}.{key}" if path else key
            yield from _strings(key, inner)
            yield from _strings(value[key], inner)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from _strings(item, f"{path}[{position}]")
    elif isinstance(value, str) and "${" in value:
        yield path, value


def _opted_out(obj: Json) -> bool:
    parts = (obj["metadata"].get(part) for part in ("labels", "annotations"))
    return any(isinstance(part, dict) and part.get(_OPT_OUT) == "disabled" for part in parts)


def _failure(obj: Json, problem: str) -> BuildFailed:
    group, version = split_api_version(obj["apiVersion"])
    name = f"{obj['kind']}.{version}.{group or '[noGrp]'}/{obj['metadata']['name']}"
    return BuildFailed(f"post build failed for '{name}': envsubst error: {problem}")
