"""`kustos completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options, names, namespaces and contexts.

    \b
    bash: source <(kustos completion bash)
    zsh:  source <(kustos completion zsh)
    fish: kustos completion fish | source
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "kustos", "_KUSTOS_COMPLETE").source())
