"""`kustos preflight`."""

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.output import echo, echo_data

ERROR = 2


class _WithControllerFlags(click.Command):
    """Keeps what follows `--` apart from the names."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["controller_flags"] = args[split + 1 :]
        return rest


@click.command("preflight", cls=_WithControllerFlags)
@click.argument("names", nargs=-1, shell_complete=complete_name, metavar="[NAME]... [-- CONTROLLER_FLAGS]")
@cluster_options(many=True)
@click.option("--flux-namespace", default="flux-system", show_default=True, help="Where kustomize-controller runs.")
@output_option("text", "markdown", "json")
def command(
    target: ConnectionFlags, names: tuple[str, ...], flux_namespace: str, output: str, controller_flags: list[str]
) -> None:
    """Show what kustos would do if it took over now. Only reads and dry-runs are sent.

    Each Kustomization is rendered and dry-run, and compared with what the running controller has made of it. Flags
    after `--` are added to those of that controller's Deployment.

    The exit code is 0 for no difference, 1 for differences, and 2 for an error or anything unchecked.
    """
    import logging
    import traceback

    import structlog

    from kustos.cli.controller.parser import FlagError
    from kustos.cli.controller.settings import InvalidSettings, interpret
    from kustos.cli.preflight.run import run

    # What the watches would log is either harmless here, or becomes a finding.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        mistakes = interpret(controller_flags, {"RUNTIME_NAMESPACE": flux_namespace}).warnings
    except FlagError as error:
        mistakes = [str(error)]
    except InvalidSettings:  # The Deployment's flags may supply what these need.
        mistakes = []
    if mistakes:
        raise click.UsageError(f"in the controller's flags: {mistakes[0]}")
    try:
        report = target.run(lambda session: run(session, names, flux_namespace, controller_flags), read_only=True)
    except InvalidSettings as error:
        raise click.UsageError(f"in the controller's flags: {error}") from None
    except click.ClickException as failure:
        failure.show()
        raise SystemExit(ERROR) from None
    except click.exceptions.Exit:
        raise
    except Exception:
        # Python's own exit code for this would mean "differences".
        click.echo(traceback.format_exc(), err=True, nl=False)
        raise SystemExit(ERROR) from None
    if output == "json":
        echo_data(report.as_data(), output)
    else:
        echo(report.as_markdown() if output == "markdown" else report.as_text())
    raise SystemExit(report.exit_code)
