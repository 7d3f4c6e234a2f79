"""The `kustos` command. Subcommands are imported on use, so that `--help` and `build` start at once."""

import atexit
import gc
import importlib
import sys

import click

from kustos import __version__

# Each is `command` in the module of the same name, in commands/.
COMMANDS = {
    "demo": "Run the controller on a folder, against a local API server.",
    "controller": "Run the controller.",
    "preflight": "Show what kustos would do if it took over now, and change nothing.",
    "install": "Print or apply the CRD, RBAC and Deployment.",
    "build": "Build a kustomization, as `kustomize build` does.",
    "render": "Render a whole Flux repository, with no cluster.",
    "diff": "Show what a branch or a local folder would change.",
    "check": "Rehearse a whole Flux repository on a local API server.",
    "get": "List Kustomizations and their state.",
    "tree": "Show a Kustomization's objects and their health.",
    "why": "Explain why a Kustomization is not ready, and what to do.",
    "graph": "Print the dependency graph.",
    "ui": "Serve a live, read-only status page on loopback.",
    "reconcile": "Reconcile a Kustomization now, and wait for the result.",
    "suspend": "Stop reconciling a Kustomization.",
    "resume": "Reconcile a suspended Kustomization again.",
    "approve": "Approve a prune that is held, or keep its objects.",
    "history": "List what a Kustomization has applied, change by change.",
    "rollback": "Pin a Kustomization to its previous healthy change.",
    "unpin": "Return a pinned Kustomization to its source.",
    "completion": "Print the shell completion script.",
}
_LEADING_OPTIONS = ("-n", "--namespace", "--context", "--kubeconfig")


def command_first(args: list[str]) -> list[str]:
    """Moves the command's name in front of `-n` and its like. kubectl takes them there too, and aliases rely on it."""
    index = 0
    while index < len(args) and args[index].startswith(_LEADING_OPTIONS):
        index += 2 if args[index] in _LEADING_OPTIONS else 1
    return [args[index], *args[:index], *args[index + 1 :]] if index < len(args) else args


class LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, command_first(args))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"kustos.cli.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="kustos")
def group() -> None:
    """Flux's kustomize-controller, and tools to see what it will do and why."""


def main() -> None:
    # Start-up makes many objects and no garbage, and at exit there is no point in searching for any.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    group(prog_name="kustos")


def controller_main() -> None:
    """Runs the controller with the process's arguments. This is the entry point named `kustomize-controller`."""
    group(["controller", *sys.argv[1:]], prog_name="kustos")
