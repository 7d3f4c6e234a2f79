"""`kustos controller`, which is also the program `kustomize-controller`."""

import gc
import importlib
import os
import shutil
import sys

import click


class GoStyleCommand(click.Command):
    """Hands its arguments over unread."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if {"-h", "--help"} & set(args):
            click.echo(ctx.get_help())
            ctx.exit()
        ctx.params["arguments"] = args
        return []

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from kustos.cli.controller.flags import GATES, OWN_FLAGS, UPSTREAM_FLAGS

        for title, flags in (("Flags of kustomize-controller", UPSTREAM_FLAGS), ("Flags of kustos", OWN_FLAGS)):
            rows = []
            for flag in flags:
                default = "" if flag.default in ("", "false") else f" [default: {flag.default}]"
                note = " [repeatable]" if flag.repeatable else default
                rows.append((f"--{flag.name} {flag.value.word}".strip(), flag.help + note))
            with formatter.section(title):
                formatter.write_dl(rows, col_max=44)
        with formatter.section("Feature gates"):
            rows = [(f"{name}={str(gate.default).lower()}", gate.help) for name, gate in GATES.items()]
            formatter.write_dl(rows, col_max=44)


def _import_structlog_without_rich() -> None:
    """Saves an eighth of the start: structlog loads rich if it can, for a renderer that the controller does not use."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]


@click.command("controller", cls=GoStyleCommand, options_metavar="[FLAGS]")
def command(arguments: list[str]) -> None:
    """Run the controller. It takes every flag of Flux's kustomize-controller."""
    gc.set_threshold(500_000)  # Start-up makes many objects and no garbage. The process then sets its own.
    _import_structlog_without_rich()
    import structlog

    from kustos.cli.controller.parser import FlagError
    from kustos.cli.controller.settings import InvalidSettings, interpret
    from kustos.controller.telemetry import logs
    from kustos.kube.kubeconfig import KubeconfigError, load_config

    log = structlog.get_logger()
    logs.configure()
    try:
        invocation = interpret(arguments, os.environ)
        logs.configure(invocation.log_level, invocation.log_encoding)
        for name, path in invocation.settings.plugins.items():
            if not shutil.which(path):
                raise InvalidSettings(f"--allow-kustomize-plugin {name}: {path} is not a program")
        if invocation.settings.enable_helm and not shutil.which("helm"):
            raise InvalidSettings("--enable-helm needs helm on PATH")
        config = load_config(invocation.kubeconfig)
    except FlagError as error:
        raise click.UsageError(str(error)) from None
    except (InvalidSettings, KubeconfigError) as error:
        log.error("invalid configuration", error=error)
        raise SystemExit(1) from None
    for warning in invocation.warnings:
        log.warning(warning)

    from kustos.controller.manager.process import run_process

    raise SystemExit(run_process(invocation.settings, config, invocation.options))
