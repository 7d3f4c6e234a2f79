"""`kustos install`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kustos import __version__

if TYPE_CHECKING:
    from kustos.kube.config import ClusterConfig

FIELD_MANAGER = "kustos-install"


@click.command("install")
@click.option("--image", default=f"kustos:{__version__}", show_default=True, help="The image that you built.")
@click.option("-n", "--namespace", default="flux-system", show_default=True, help="Where the controller runs.")
@click.option("--apply", "apply_", is_flag=True, help="Apply the objects to the cluster instead of printing them.")
@click.option("--kubeconfig", type=click.Path(dir_okay=False, path_type=Path), help="The kubeconfig file to use.")
@click.option("--context", help="The kubeconfig context to use.")
@click.argument("controller_flags", nargs=-1, metavar="[-- CONTROLLER_FLAGS]")
def command(
    image: str,
    namespace: str,
    apply_: bool,
    kubeconfig: Path | None,
    context: str | None,
    controller_flags: tuple[str, ...],
) -> None:
    """Print or apply the CRD, RBAC and Deployment, for a cluster that has no kustomize-controller.

    Flags after `--` go to the controller. Where Flux is installed already, change its Deployment's image instead.
    """
    import asyncio

    import yaml

    from kustos.cli.controller.manifests import manifests
    from kustos.cli.controller.parser import FlagError
    from kustos.cli.controller.settings import InvalidSettings, interpret
    from kustos.kube.errors import KubeError
    from kustos.kube.kubeconfig import load_config

    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise click.BadParameter(f"{namespace!r} is not the name of a namespace", param_hint="--namespace")
    if not re.fullmatch(r"\S+:[\w][-\w.]*", image):
        raise click.BadParameter(f"{image!r} has no tag, which `flux check` needs", param_hint="--image")
    try:
        mistakes = interpret(controller_flags, {"RUNTIME_NAMESPACE": namespace}).warnings
    except (FlagError, InvalidSettings) as error:
        mistakes = [str(error)]
    if mistakes:
        raise click.ClickException(f"in the controller's flags: {mistakes[0]}")

    objects = manifests(namespace, image, controller_flags)
    if not apply_:
        click.echo(yaml.safe_dump_all(objects, explicit_start=True, sort_keys=False, width=120), nl=False)
        return
    try:
        asyncio.run(_apply(load_config(kubeconfig, context), objects))
    except KubeError as error:
        raise click.ClickException(str(error)) from None


async def _apply(config: "ClusterConfig", objects: list[dict[str, Any]]) -> None:
    """A dry run comes first, and no field is taken from another manager, so a Flux that is there stays whole."""
    from kustos.api.meta import split_api_version
    from kustos.kube.client import APPLY_PATCH, Cluster
    from kustos.kube.errors import ApiError
    from kustos.kube.resource import Resource

    async with Cluster(config) as cluster:
        for dry_run in (True, False):
            for obj in objects:
                kind, name, namespace = obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace", "")
                title = "/".join(filter(None, (kind, namespace, name)))
                resource = Resource(*split_api_version(obj["apiVersion"]), kind, f"{kind.lower()}s")
                params = {"fieldManager": FIELD_MANAGER, **({"dryRun": "All"} if dry_run else {})}
                try:
                    path = resource.path(namespace, name)
                    await cluster.client.request("PATCH", path, params=params, body=obj, content_type=APPLY_PATCH)
                except ApiError as error:
                    if dry_run and error.code == 404:  # Its namespace or its role is not there yet.
                        continue
                    cause = " ".join(str(error).split())
                    if error.code == 409:
                        cause = f"something else manages it; to swap kustos in, change only the image ({cause})"
                    outcome = "nothing was changed" if dry_run else "stopped"
                    raise click.ClickException(f"{outcome}: {title}: {cause}") from None
                if not dry_run:
                    click.echo(f"{title} applied")
