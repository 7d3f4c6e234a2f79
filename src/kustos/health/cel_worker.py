"""The process that compiles and evaluates CEL. The library has no cost limit, so the kernel enforces one."""

import contextlib
import pickle
import re
import resource
import signal
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec
from cel_expr_python import cel

from kustos.api.errors import InvalidExpression
from kustos.health.cel_process import CPU_SECONDS, MEMORY_BYTES
from kustos.health.cel_rewrite import Corrected, Flattened

_LONGEST_CAUSE = 1 << 16
_LIBRARIES = ("optional", "strings", "sets", "encoders")
_BINDINGS = "bindings"  # `cel.bind`, which the corrections use
# Complaints of the checker about what Flux allows and the runtime can do: `1 < 1.5`, and unwrapping optionals.
_CHECKER_GAP = re.compile(
    r"overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'"
    r"|undeclared reference to '(optional|unwrap|unwrapOpt)'"
)
_NO_FIELDS = "SELECT to non-message"
_TOO_DEEP = re.compile(r"recursion (limit|depth)")
_STATUS_CODES = re.compile(r"^[A-Z_]+: (ERROR: <input>:)?| \[[A-Z_]+\]$")


def serve() -> None:
    """Answers until its input closes."""
    _limit_memory()
    print("ready", flush=True)
    while True:
        try:
            source, variables, values = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        # Setting up is no cost of the expression's.
        _environment(variables)
        _environment((), _BINDINGS)
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Its signal ends the process.
        answer = _answer(source, variables, values)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()


def _limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump could hold a Secret.
    with contextlib.suppress(OSError, ValueError):  # Only Linux has this limit.
        limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MEMORY_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _answer(source: str, variables: tuple[str, ...], values: Mapping[str, Any] | None) -> bool | str:
    try:
        program = _compile(source, variables)
        if values is None:
            return True
        result = program.eval(data=values)
    except InvalidExpression as error:
        return str(error)
    except RuntimeError as error:
        return _one_line(error)
    match result.type().name():
        case "BOOL":
            return bool(result.value())
        case "ERROR":
            cause = _one_line(result.value())[:_LONGEST_CAUSE]
            return "it reads a field of null or of a scalar" if _NO_FIELDS in cause else cause
        case other:
            return f"its result is {other.lower()}, not bool"


@lru_cache(maxsize=1024)
def _compile(source: str, variables: tuple[str, ...]) -> cel.Expression:
    """Checks the expression as it was written, so that errors point into it, and compiles its corrected form."""
    try:
        _check(source, variables)
        return _parse(Corrected().rewrite(source), _environment((), _BINDINGS), checked=False)
    except (RuntimeError, SyntaxError) as error:
        raise InvalidExpression(f"failed to parse the CEL expression '{source}': {_one_line(error)}") from None


def _check(source: str, variables: tuple[str, ...]) -> None:
    try:
        program = _parse(source, _environment(variables), checked=bool(variables))
    except RuntimeError as error:
        if len(_CHECKER_GAP.findall(str(error))) == str(error).count("ERROR:") > 0:
            return
        raise
    if variables and (actual := program.return_type().name()) != "BOOL":
        raise InvalidExpression(f"CEL expression output type mismatch: '{source}' is {actual.lower()}, not bool")


def _parse(text: str, environment: cel.Env, *, checked: bool) -> cel.Expression:
    try:
        return environment.compile(text, disable_check=not checked)
    except RuntimeError as error:
        if not _TOO_DEEP.search(_one_line(error)):
            raise
        try:
            flat = Flattened().rewrite(text)
        except RecursionError:
            raise error from None
    return environment.compile(flat, disable_check=not checked)


@cache
def _environment(variables: tuple[str, ...], *more_libraries: str) -> cel.Env:
    config = {
        "extensions": [{"name": name} for name in (*_LIBRARIES, *more_libraries)],
        "variables": [{"name": name, "type": "map<string,dyn>"} for name in variables],
    }
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(msgspec.json.encode(config).decode()))


def _one_line(error: object) -> str:
    """Returns the library's first complaint, without its status code and its drawing of the source."""
    return _STATUS_CODES.sub("", str(error).partition("\n")[0])


if __name__ == "__main__":
    serve()
