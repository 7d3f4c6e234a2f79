"""`kustos graph`."""

from typing import TYPE_CHECKING

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import echo, echo_data

if TYPE_CHECKING:
    from kustos.cli.cluster.session import Session


@click.command("graph")
@click.argument("name", required=False, shell_complete=complete_name)
@cluster_options(many=True)
@output_option("mermaid", "dot", "json", "yaml")
def command(target: ConnectionFlags, name: str | None, output: str) -> None:
    """Print the dependency graph, coloured by state. With NAME, only what it waits for and what waits for it."""
    from kustos.diagnose.graph import GraphNode, as_dot, as_mermaid, graph_of, related_to
    from kustos.diagnose.reader import as_kustomization

    async def read(session: "Session") -> list[GraphNode]:
        named = [await session.kustomization(name)] if name else []
        nodes = await graph_of(session.reader(), [*named, *map(as_kustomization, await session.select())])
        if not nodes:
            echo(session.nothing_found, err=True)
        return related_to(nodes, str(named[0].key)) if named else nodes

    nodes = target.run(read)
    if output in ("json", "yaml"):
        echo_data({"nodes": nodes}, output)
    else:
        echo(as_mermaid(nodes) if output == "mermaid" else as_dot(nodes))
