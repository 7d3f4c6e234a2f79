"""What waits for what, as Mermaid or DOT. An arrow leads from a dependency to what needs it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from kustos.api.errors import InvalidAnnotation
from kustos.api.extensions import Requirement, extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.diagnose.objects import KUSTOMIZATION_KIND
from kustos.diagnose.reader import Reader
from kustos.diagnose.summary import Phase, summarize
from kustos.health import State
from kustos.kube.errors import KubeError

# The state of what is no Kustomization, and is not looked at.
EXTERNAL = "External"

_COLOURS: dict[str, tuple[str, str]] = {
    Phase.READY: ("#dcf5e3", "#1a7f37"),
    Phase.PROGRESSING: ("#dcebff", "#0969da"),
    Phase.WAITING: ("#fff3cd", "#9a6700"),
    Phase.FAILED: ("#ffe0e0", "#cf222e"),
    State.NOT_FOUND: ("#ffffff", "#cf222e"),
}
_NEUTRAL = ("#eceff2", "#6e7781")


class GraphNode(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    state: str
    depends_on: tuple[str, ...] = ()


def needs_of(ks: Kustomization) -> tuple[str, ...]:
    """Kustomizations as `namespace/name`, and objects of `kustos/depends-on` as `Kind namespace/name`."""
    needs = [str(key) for key in ks.dependency_keys]
    with contextlib.suppress(InvalidAnnotation):
        needs += [_requirement_id(ks, each) for each in extensions_of(ks).depends_on]
    return tuple(dict.fromkeys(needs))


def _requirement_id(ks: Kustomization, requirement: Requirement) -> str:
    ref = requirement.ref
    if ref.group_kind == KUSTOMIZATION_KIND and ks.spec.kube_config is None:
        return str(Key(ref.namespace or ks.key.namespace, ref.name))
    return f"{ref.kind} {ref.key}"


async def graph_of(reader: Reader, kustomizations: Iterable[Kustomization]) -> list[GraphNode]:
    """Returns the nodes of these Kustomizations, and of all that they depend on, in whatever namespace."""
    nodes = {str(ks.key): _node(ks) for ks in kustomizations}
    pending = [need for node in nodes.values() for need in node.depends_on]
    while pending:
        if (need := pending.pop()) not in nodes:
            nodes[need] = await _look_up(reader, need)
            pending += nodes[need].depends_on
    return [nodes[name] for name in sorted(nodes)]


def _node(ks: Kustomization) -> GraphNode:
    return GraphNode(str(ks.key), summarize(ks).phase, needs_of(ks))


async def _look_up(reader: Reader, need: str) -> GraphNode:
    if " " in need:
        return GraphNode(need, EXTERNAL)
    try:
        ks = await reader.kustomization(Key(*need.split("/", 1)))
    except KubeError:
        return GraphNode(need, State.UNKNOWN)
    return _node(ks) if ks else GraphNode(need, State.NOT_FOUND)


def related_to(nodes: list[GraphNode], start: str) -> list[GraphNode]:
    """Returns the node, all that it waits for, and all that waits for it."""
    dependants = defaultdict(list)
    for node in nodes:
        for need in node.depends_on:
            dependants[need].append(node.id)
    kept = _reachable({node.id: node.depends_on for node in nodes}, start) | _reachable(dependants, start)
    return [
        GraphNode(node.id, node.state, tuple(need for need in node.depends_on if need in kept))
        for node in nodes
        if node.id in kept
    ]


def _reachable(edges: Mapping[str, Iterable[str]], start: str) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        fresh = set(edges.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def as_mermaid(nodes: list[GraphNode]) -> str:
    ids = {node.id: f"n{index}" for index, node in enumerate(nodes)}
    lines = ["flowchart LR"]
    lines += [f'  {ids[node.id]}["{_mermaid_text(node.id)}<br/>{node.state}"]:::{node.state}' for node in nodes]
    lines += [f"  {ids[need]} --> {ids[node.id]}" for node in nodes for need in node.depends_on]
    for state in sorted({node.state for node in nodes}):
        fill, stroke = _COLOURS.get(state, _NEUTRAL)
        lines.append(f"  classDef {state} fill:{fill},stroke:{stroke},color:#1f2328")
    return "\n".join(lines)


def as_dot(nodes: list[GraphNode]) -> str:
    lines = ["digraph kustomizations {", "  rankdir=LR;", '  node [shape=box, style="rounded,filled"];']
    for node in nodes:
        fill, stroke = _COLOURS.get(node.state, _NEUTRAL)
        name = _dot_text(node.id)
        lines.append(f'  "{name}" [label="{name}\\n{node.state}", fillcolor="{fill}", color="{stroke}"];')
    lines += [f'  "{_dot_text(need)}" -> "{_dot_text(node.id)}";' for node in nodes for need in node.depends_on]
    return "\n".join([*lines, "}"])


# Nothing validates the name of a dependency, so it can hold anything.
def _mermaid_text(text: str) -> str:
    return "".join(char if char.isalnum() or char in " /.-" else f"#{ord(char)};" for char in text)


def _dot_text(text: str) -> str:
    return "".join(f"\\{char}" if char in '"\\' else char if char.isprintable() else "?" for char in text)
