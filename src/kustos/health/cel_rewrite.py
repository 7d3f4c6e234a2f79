"""Rewrites CEL so that our library, which is built on cel-cpp, gives the answers of cel-go, which Flux uses.

The library lets no function be replaced and no limit be raised, so each correction is itself written in CEL.
"""

from itertools import pairwise

from kustos.health.cel_syntax import Chain, Prefixed, Printer, Step

_V = "kustos_value"
_CONTAINERS = "[type({}), type([])]"
_DURATION = "type(duration('0'))"
_OPTIONAL = "type(optional.none())"
_GIVE_OPTIONALS = (".first", ".last")
_GROUP = 8

# By name and number of arguments. `{v}` is a method's receiver or a function's argument; `{0}` and `{1}` are a
# method's arguments.
_CORRECTIONS = {
    # An end at the end of the string is in range.
    (".substring", 2): "{1} == size({v}) ? {v}.substring({0}) : {v}.substring({0}, {1})",
    # The empty string is found anywhere, and nothing else is found from the end or beyond.
    (".indexOf", 2): "{v} + {0} == {v} ? {1} : {1} >= size({v}) ? -1 : {v}.indexOf({0}, {1})",
    (".lastIndexOf", 2): "{v} + {0} == {v} ? {1} : {1} >= size({v}) ? -1 : {v}.lastIndexOf({0}, {1})",
    (".split", 1): "{v} == '' && {0} == '' ? [] : {v}.split({0})",
    (".split", 2): "{v} == '' && {0} == '' ? [] : {v}.split({0}, {1})",
    # A value that is not optional is its own answer.
    (".orValue", 1): "type({v}) == {optional} ? {v}.orValue({0}) : {v}",
    (".or", 1): "type({v}) == {optional} ? {v}.or({0}) : {v}",
    # Of a duration, it is the whole length and not the fraction of a second.
    (".getMilliseconds", 0): "(type({v}) == {duration} ? {v}.getSeconds() * 1000 : 0) + {v}.getMilliseconds()",
    ("duration", 1): r"duration(type({v}) == type('') ? {v}.replace('\u00b5', 'u').replace('\u03bc', 'u') : {v})",
    ("bool", 1): "{v} in ['T', 'F'] ? {v} == 'T' : bool({v})",
    # A duration converts to its nanoseconds, whose digits only its text gives.
    ("int", 1): (
        "type({v}) != {duration} ? int({v}) : cel.bind({v}, string({v}).replace('s', '.').split('.'), "
        "int({v}[0] + ({v}[1] + '0000000000').substring(0, 9)))"
    ),
    # A fraction of a second has no zeros at its end. The library pads it to three, six or nine digits.
    ("string", 1): (
        "type({v}) in [{duration}, type(timestamp(0))] && string({v}).contains('.') ? "
        "string({v}).replace('00s', 's').replace('0s', 's').replace('00Z', 'Z').replace('0Z', 'Z') : string({v})"
    ),
}


class Corrected(Printer):
    """Replaces the calls and the presence tests on which the two libraries disagree."""

    def chain(self, steps: tuple[Step, ...]) -> str:
        text = self._start(steps[0])
        path: list[Step] = []  # the fields and indexes since the value became optional
        for before, step in pairwise(steps):
            gives_optional = before.name in _GIVE_OPTIONALS and before.bracket
            if step.bracket in ("", "[") and (path or gives_optional or _is_optional(step)):
                path.append(step)
            else:
                text, path = self._follow(self._optional_path(text, path), step), []
        return self._optional_path(text, path)

    def _start(self, step: Step) -> str:
        match step:
            case Step("has", "(", (Chain((*holder, Step(field, ""))),)) if holder:
                return self.chain((*holder, Step(".?" + field.lstrip(".?")))) + ".hasValue()"
            case Step(name, "(", (argument,)) if (name, 1) in _CORRECTIONS and not name.startswith("."):
                return _corrected(_CORRECTIONS[name, 1], self.text(argument), [])
        return self.step(step)

    def _follow(self, receiver: str, step: Step) -> str:
        if step.bracket == "(" and (template := _CORRECTIONS.get((step.name, len(step.arguments)))):
            return _corrected(template, receiver, [f"({self.text(each)})" for each in step.arguments])
        return receiver + self.step(step)

    def _optional_path(self, start: str, path: list[Step]) -> str:
        """Writes a path that may lead through a null.

        In cel-go a null or a scalar has no fields. In the library, asking whether it has one is an error.
        """
        if not path:
            return start
        value, tests = _V, []
        for step in path:
            if step.bracket:
                index = step.arguments[0]
                key = self.text(index.operand if isinstance(index, Prefixed) and _is_optional(step) else index)
                tested, taken = f"[?{key}]", f"[{key}]"
            else:
                tested, taken = ".?" + step.name.lstrip(".?"), "." + step.name.lstrip(".?")
            tests.append(f"type({value}) in {_CONTAINERS} && {value}{tested}.hasValue()")
            value += taken
        unwrapped = _bind(start, f"type({_V}) == {_OPTIONAL} ? {_V}.orValue(null) : {_V}")
        return _bind(unwrapped, f"{' && '.join(tests)} ? optional.of({value}) : optional.none()")


class Flattened(Printer):
    """Regroups long sequences, without changing the order of evaluation.

    The library's parser counts each term of a sum, each branch of a conditional and each step of a path as one level
    of nesting, and allows 32 levels. cel-go allows 250.
    """

    def chain(self, steps: tuple[Step, ...]) -> str:
        if len(steps) <= 2 * _GROUP:
            return super().chain(steps)
        # The first steps may be a qualified name, and `has` must still find a field at the end.
        *middle, last = map(self.step, steps[_GROUP:])
        return _in_groups(super().chain(steps[:_GROUP]), middle) + last

    def operation(self, first: str, rest: list[tuple[str, str]]) -> str:
        if rest[0][0] in ("&&", "||"):  # The library balances these itself.
            return super().operation(first, rest)
        return _in_groups(first, [f" {operator} {operand}" for operator, operand in rest])

    def conditional(self, branches: list[tuple[str, str]], otherwise: str) -> str:
        if len(branches) <= _GROUP:
            return super().conditional(branches, otherwise)
        return f"{self._first_match(branches)}.orValue({otherwise})"

    def _first_match(self, branches: list[tuple[str, str]]) -> str:
        if len(branches) <= _GROUP:
            wrapped = [(condition, f"optional.of({value})") for condition, value in branches]
            return f"({super().conditional(wrapped, 'optional.none()')})"
        half = len(branches) // 2
        return f"{self._first_match(branches[:half])}.or({self._first_match(branches[half:])})"


def _is_optional(step: Step) -> bool:
    match step:
        case Step("", "[", (Prefixed("?"),)):
            return True
    return step.name.startswith(".?")


def _bind(value: str, body: str) -> str:
    return f"cel.bind({_V}, {value}, {body})"


def _corrected(template: str, value: str, arguments: list[str]) -> str:
    return _bind(value, template.format(*arguments, v=_V, duration=_DURATION, optional=_OPTIONAL))


def _in_groups(start: str, suffixes: list[str]) -> str:
    """Applies suffixes such as ` + 1` or `.trim()` in turn, a group at a time, by mapping over a list of one."""
    if len(suffixes) <= _GROUP:
        return start + "".join(suffixes)
    groups = ("".join(suffixes[at : at + _GROUP]) for at in range(0, len(suffixes), _GROUP))
    return _in_groups(f"[{start}]", [f".map(kustos_term, kustos_term{group})" for group in groups]) + "[0]"
