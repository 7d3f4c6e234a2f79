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
@click.option("--shadow", is_flag=True, help="A shadow beside Flux's controller, which only compares.")
@click.option("--shard", metavar="KEY", help="A shard beside Flux's controller, for Kustomizations with this key.")
@click.option("--no-monitoring", is_flag=True, help="With --shadow: leave out the Prometheus Operator's objects.")
@click.option("--apply", "apply_", is_flag=True, help="Apply the objects to the cluster instead of printing them.")
@click.option("--kubeconfig", type=click.Path(dir_okay=False, path_type=Path), help="The kubeconfig file to use.")
@click.option("--context", help="The kubeconfig context to use.")
@click.argument("controller_flags", nargs=-1, metavar="[-- CONTROLLER_FLAGS]")
def command(
    image: str,
    namespace: str,
    shadow: bool,
    shard: str | None,
    no_monitoring: bool,
    apply_: bool,
    kubeconfig: Path | None,
    context: str | None,
    controller_flags: tuple[str, ...],
) -> None:
    """Print or apply the CRD, RBAC and Deployment, for a cluster that has no kustomize-controller.

    Flags after `--` go to the controller. Where Flux is installed already, change its Deployment's image instead, or
    try kustos beside it with --shadow or --shard. Give those the flags that Flux's controller has.
    """
    import asyncio

    import yaml

    from kustos.cli.controller import trial_manifests as trial
    from kustos.cli.controller.manifests import manifests
    from kustos.cli.controller.parser import FlagError
    from kustos.cli.controller.settings import InvalidSettings, interpret
    from kustos.kube.errors import KubeError
    from kustos.kube.kubeconfig import load_config

    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise click.BadParameter(f"{namespace!r} is not the name of a namespace", param_hint="--namespace")
    if not re.fullmatch(r"\S+:[\w][-\w.]*", image):
        raise click.BadParameter(f"{image!r} has no tag, which `flux check` needs", param_hint="--image")
    if shadow and shard is not None:
        raise click.UsageError("Give either --shadow or --shard.")
    if no_monitoring and not shadow:
        raise click.UsageError("--no-monitoring goes with --shadow.")
    if shard is not None and (shard == "shadow" or not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?", shard)):
        problem = f"{shard!r} must be at most 50 lower-case letters, digits and inner dashes, and not 'shadow'"
        raise click.BadParameter(problem, param_hint="--shard")
    try:
        mistakes = interpret(controller_flags, {"RUNTIME_NAMESPACE": namespace}).warnings
    except (FlagError, InvalidSettings) as error:
        mistakes = [str(error)]
    if mistakes:
        raise click.ClickException(f"in the controller's flags: {mistakes[0]}")

    if shadow:
        header, objects = trial.SHADOW_HEADER, trial.shadow_manifests(namespace, image, controller_flags)
        objects = [each for each in objects if not (no_monitoring and each["apiVersion"] == trial.MONITORING_API)]
    elif shard:
        header = trial.SHARD_HEADER.format(key=shard)
        objects = trial.shard_manifests(namespace, image, shard, controller_flags)
    else:
        header, objects = "", manifests(namespace, image, controller_flags)
    if not apply_:
        click.echo(header + yaml.safe_dump_all(objects, explicit_start=True, sort_keys=False, width=120), nl=False)
        return
    try:
        config = load_config(kubeconfig, context)
        if shadow or shard:
            from kustos.cli.preflight.beside import check_beside

            (deployment,) = (each for each in objects if each["kind"] == "Deployment")
            for warning in asyncio.run(check_beside(config, deployment, controller_flags, shard)):
                click.echo(f"Warning: {warning}", err=True)
        asyncio.run(_apply(config, objects))
    except KubeError as error:
        raise click.ClickException(str(error)) from None


async def _apply(config: "ClusterConfig", objects: list[dict[str, Any]]) -> None:
    """Applies the manifests.

    A dry run comes first, and no field is taken from another manager, so a Flux that is there stays whole.
    """
    from kustos.api.meta import split_api_version
    from kustos.cli.controller.trial_manifests import MONITORING_API
    from kustos.kube.client import APPLY_PATCH, Cluster
    from kustos.kube.errors import ApiError
    from kustos.kube.resource import Resource

    async with Cluster(config) as cluster:
        for dry_run in (True, False):
            for obj in objects:
                kind, name, namespace = obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace", "")
                title = "/".join(filter(None, (kind, namespace, name)))
                resource = Resource(*split_api_version(obj["apiVersion"]), kind, re.sub("y$", "ie", kind.lower()) + "s")
                params = {"fieldManager": FIELD_MANAGER, **({"dryRun": "All"} if dry_run else {})}
                try:
                    path = resource.path(namespace, name)
                    await cluster.client.request("PATCH", path, params=params, body=obj, content_type=APPLY_PATCH)
                except ApiError as error:
                    if dry_run and error.code == 404:  # Its namespace or its role is not there yet.
                        continue
                    if obj["apiVersion"] == MONITORING_API and error.code == 404:
                        click.echo(f"{title} left out, since the Prometheus Operator is not installed")
                        continue
                    cause = " ".join(str(error).split())
                    if error.code == 409:
                        cause = f"something else manages it; to swap kustos in, change only the image ({cause})"
                    outcome = "nothing was changed" if dry_run else "stopped"
                    raise click.ClickException(f"{outcome}: {title}: {cause}") from None
                if not dry_run:
                    click.echo(f"{title} applied")
