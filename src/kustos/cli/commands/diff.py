"""`kustos diff`: against a cluster, or with `--base` against a Git revision."""

import traceback
from pathlib import Path
from typing import Any

import click

from kustos.cli.cluster.flags import ConnectionFlags, cluster_options, complete_name, output_option
from kustos.cli.repository import diff as diff_offline
from kustos.cli.repository.flags import Request

NO_CHANGES, CHANGES, ERROR = 0, 1, 2


@click.command("diff")
@click.argument("subject", metavar="NAME|ROOT", shell_complete=complete_name)
@click.option("--path", type=click.Path(), default=".", metavar="FOLDER", help="What to build, as described above.")
@click.option("--base", metavar="GIT_REF", help="Compare with this revision, and use no cluster.")
@click.option("--images", is_flag=True, help="List the images that change, instead of the objects.")
@output_option("text", "markdown", "json", "yaml")
@cluster_options()
@diff_offline.options
def command(
    target: ConnectionFlags, subject: str, path: str, base: str | None, output: str, images: bool, **flags: Any
) -> None:
    """Show what local files would change. Exits with 0 for nothing, 1 for changes and 2 for errors.

    \b
    kustos diff NAME --path FOLDER
      Dry-runs FOLDER on the server, as the Kustomization NAME would apply it.
      FOLDER is your copy of its spec.path, or the top of your checkout.

    \b
    kustos diff ROOT --path ENTRY --base GIT_REF
      Renders the repository ROOT from its folder ENTRY, now and at GIT_REF.
    """
    try:
        if base is None:
            changed = _against_cluster(target, subject, Path(path), output, images, Request(**flags))
        elif target != ConnectionFlags():
            raise click.UsageError("--base uses no cluster, so -n, --context and --kubeconfig do not apply.")
        else:
            changed = diff_offline.run(Path(subject), path, base, output, images, **flags)
    except click.ClickException as error:
        error.show()
        raise click.exceptions.Exit(ERROR) from None
    except click.exceptions.Exit:
        raise
    except (KeyboardInterrupt, BrokenPipeError):
        raise click.exceptions.Exit(ERROR) from None
    except Exception:  # Python would exit with 1, which a pipeline takes for a finished diff.
        click.echo(traceback.format_exc(), err=True, nl=False)
        raise click.exceptions.Exit(ERROR) from None
    raise click.exceptions.Exit(CHANGES if changed else NO_CHANGES)


def _against_cluster(
    target: ConnectionFlags, name: str, folder: Path, output: str, images: bool, request: Request
) -> bool:
    if name.startswith((".", "/", "~")) or name.endswith("/"):
        raise click.UsageError(f"To compare the repository {name} with a revision, give --base GIT_REF.")
    if request.sources or request.variables:
        raise click.UsageError("--source and --var go with --base. With a cluster, variables are read from it.")
    if request.helm_releases:
        raise click.UsageError("--helm-releases goes with --base. With a cluster, a HelmRelease is shown as it is.")
    if not folder.is_dir():
        raise click.ClickException(f"--path {folder} is not a folder")
    from kustos.cli.cluster import diff as diff_cluster

    return target.run(lambda session: diff_cluster.run(session, name, folder, output, images, request))
