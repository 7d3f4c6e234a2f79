"""`kustos tree`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import Table, coloured, echo_data, first_line, one_line, progress

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session
    from kustos.diagnose.tree import Node


@click.command("tree")
@click.argument("name", shell_complete=complete_name)
@cluster_options()
@output_option("text", "json", "yaml")
def command(target: ConnectionFlags, name: str, output: str) -> None:
    """Show a Kustomization's objects with their health and Pods, and those of the Kustomizations among them."""
    from kustos.diagnose.tree import tree_of

    async def read(session: "Session") -> "Node":
        with progress("Reading objects"):
            return await tree_of(session.reader(), await session.kustomization(name))

    root = target.run(read)
    if output == "text":
        Table(["OBJECT", "HEALTH", "MESSAGE"]).print(list(_rows(root, "", "")))
    else:
        echo_data(root, output)


def _rows(node: "Node", branch: str, indent: str) -> Iterator[list[str]]:
    from kustos.diagnose.summary import short_revision

    title = one_line("/".join(filter(None, (node.kind, node.namespace, node.name))))
    message = "" if node.state == "Current" else first_line(short_revision(node.message))
    yield [branch + title, coloured(node.state), message]
    for pod in node.pods:
        branch = indent + ("└── " if pod is node.pods[-1] else "├── ")
        yield [branch + one_line(f"Pod/{node.namespace}/{pod.name}"), coloured(pod.state), first_line(pod.message)]
    for child in node.objects:
        last = child is node.objects[-1]
        yield from _rows(child, indent + ("└── " if last else "├── "), indent + ("    " if last else "│   "))
