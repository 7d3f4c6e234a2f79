"""Checks a shadow or a shard against the controller that it is going to run beside."""

from collections.abc import Sequence

from kustos.api.meta import Json
from kustos.cli.controller.deployment import GO_VARIABLES, expanded, flags_lost, manager_of
from kustos.cli.controller.trial_manifests import SHARD_LABEL
from kustos.cli.output import Failure
from kustos.cli.preflight.controllers import RunningController, find_controllers
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig
from kustos.kustomize.selectors import LabelSelector


async def check_beside(config: ClusterConfig, deployment: Json, given: Sequence[str], shard: str | None) -> list[str]:
    """Returns warnings. Raises Failure where the Deployment would not run Kustomizations as they are run today."""
    namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
    async with Cluster(config) as cluster:
        controllers = await find_controllers(cluster, namespace, ())
    others = [each for each in controllers if each.name not in ("", f"{namespace}/{name}")]
    if shard:
        _require_free_shard(others, namespace, shard)
    if not others:
        return []
    main, own = others[0], {"RUNTIME_NAMESPACE": namespace}
    arguments = [expanded(each, own) for each in manager_of(deployment)["args"]]
    if lost := flags_lost(main.arguments, arguments, given, notifies=bool(shard)):
        raise Failure(
            f"nothing was changed: Deployment {main.name} sets {', '.join(lost)}; "
            "give each after `--`, with that value or with the one that you want"
        )
    variables = sorted(main.environment.keys() - own.keys() - set(GO_VARIABLES))
    return [f"{name} lacks these variables of Deployment {main.name}: {', '.join(variables)}"] if variables else []


def _require_free_shard(others: Sequence[RunningController], namespace: str, key: str) -> None:
    """Refuses a shard whose Kustomizations another controller would go on running."""
    if not others:
        raise Failure(f"nothing was changed: no kustomize-controller can be read in {namespace}")
    for each in others:
        if LabelSelector(each.settings.watch_selector).matches({SHARD_LABEL: key}):
            remedy = f"give it '--watch-label-selector=!{SHARD_LABEL}' first, or choose another key"
            raise Failure(f"nothing was changed: Deployment {each.name} runs this shard too; {remedy}")
