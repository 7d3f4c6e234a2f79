"""Just enough of CEL's grammar to rewrite an expression as text. The library judges whether it is valid."""

import re
from dataclasses import dataclass
from typing import TypeAlias

_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | (
        (?i: br | rb | r ) (?: "{3}.*?"{3} | '{3}.*?'{3} | "[^"]*" | '[^']*' )
        | [bB]? (?: "{3}(?:\\.|[^\\])*?"{3} | '{3}(?:\\.|[^\\])*?'{3} | "(?:\\.|[^\\"])*" | '(?:\\.|[^\\'])*' )
        | 0[xX]\w+ | \d*\.?\d+ (?:[eE][-+]?\d+)? [uU]?
        | \w+ | `[^`]*` | && | \|\| | [<>=!]= | . )""",
    re.VERBOSE | re.DOTALL,
)
_PRECEDENCE = (("||",), ("&&",), ("<", "<=", ">", ">=", "==", "!=", "in"), ("+", "-"), ("*", "/", "%"))
_CLOSING = {"(": ")", "[": "]", "{": "}"}

Node: TypeAlias = "Chain | Prefixed | Operation | Conditional"


@dataclass(frozen=True, slots=True)
class Step:
    """A name or a literal, brackets, or both: `a`, `.b`, `.?b`, `.f(x, y)`, `[0]`, `(x)`."""

    name: str
    bracket: str = ""
    arguments: tuple[Node, ...] = ()


@dataclass(frozen=True, slots=True)
class Chain:
    """A value, and the fields, indexes and method calls that follow it."""

    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Prefixed:
    """`!x`, `-x`, or the `?x` of an optional index or entry."""

    operator: str
    operand: Node


@dataclass(frozen=True, slots=True)
class Operation:
    """Operands joined by operators of one precedence, or the `key: value` of a map."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(frozen=True, slots=True)
class Conditional:
    """`a ? b : c ? d : e`, as pairs of a condition and a value."""

    branches: tuple[tuple[Node, Node], ...]
    otherwise: Node


class Printer:
    """Writes a tree as CEL. A subclass overrides the forms that it rewrites."""

    def rewrite(self, source: str) -> str:
        """Parses an expression, and writes it out again in this class's own form.

        Raises SyntaxError or RecursionError for text that is no expression.
        """
        parser = _Parser(source)
        node = parser.expression()
        parser.expect("")
        return self.text(node)

    def text(self, node: Node) -> str:
        match node:
            case Chain(steps):
                return self.chain(steps)
            case Prefixed(operator, operand):
                return operator + self.text(operand)
            case Operation(first, rest):
                return self.operation(self.text(first), [(operator, self.text(each)) for operator, each in rest])
            case Conditional(branches, otherwise):
                return self.conditional([(self.text(a), self.text(b)) for a, b in branches], self.text(otherwise))

    def step(self, step: Step) -> str:
        return step.name + step.bracket + ", ".join(map(self.text, step.arguments)) + _CLOSING.get(step.bracket, "")

    def chain(self, steps: tuple[Step, ...]) -> str:
        return "".join(map(self.step, steps))

    def operation(self, first: str, rest: list[tuple[str, str]]) -> str:
        return first + "".join(f" {operator} {operand}" for operator, operand in rest)

    def conditional(self, branches: list[tuple[str, str]], otherwise: str) -> str:
        return "".join(f"{condition} ? {value} : " for condition, value in branches) + otherwise


class _Parser:
    def __init__(self, source: str) -> None:
        self._tokens = [token for token in reversed(_TOKEN.findall(source)) if token]

    def expression(self) -> Node:
        branches = []
        node = self._operation(0)
        while self._take("?"):
            branches.append((node, self._operation(0)))
            self.expect(":")
            node = self._operation(0)
        return Conditional(tuple(branches), node) if branches else node

    def expect(self, token: str) -> None:
        if self._next() != token:
            raise SyntaxError(f"expected {token or 'the end'}")

    def _operation(self, level: int) -> Node:
        if level == len(_PRECEDENCE):
            return self._operand()
        first, rest = self._operation(level + 1), []
        while operator := self._take(*_PRECEDENCE[level]):
            rest.append((operator, self._operation(level + 1)))
        return Operation(first, tuple(rest)) if rest else first

    def _operand(self) -> Node:
        if operator := self._take("!", "-"):
            return Prefixed(operator, self._operand())
        bracket = self._take(*_CLOSING)
        steps = [self._bracketed("", bracket) if bracket else self._named(self._take("."))]
        while opening := self._take(".", "["):
            steps.append(self._named("." + self._take("?")) if opening == "." else self._bracketed("", "["))
        return Chain(tuple(steps))

    def _named(self, prefix: str) -> Step:
        if not self._tokens:
            raise SyntaxError("the expression is unfinished")
        name = prefix + self._next()
        bracket = self._take("(", "{")
        return self._bracketed(name, bracket) if bracket else Step(name)

    def _bracketed(self, name: str, bracket: str) -> Step:
        arguments = []
        while not self._take(_CLOSING[bracket]):
            if not self._take(","):
                entry = Prefixed("?", self.expression()) if self._take("?") else self.expression()
                arguments.append(Operation(entry, ((":", self.expression()),)) if self._take(":") else entry)
        return Step(name, bracket, tuple(arguments))

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else ""
