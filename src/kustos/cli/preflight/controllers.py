"""Finds the Deployments of kustomize-controller, and the settings and identity that kustos would have in each."""

import base64
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from yarl import URL

from kustos.api.kustomization import Kustomization
from kustos.api.meta import Json, Key
from kustos.api.names import CONTROLLER
from kustos.cli.controller.deployment import expanded, manager_of, memory_limit, review
from kustos.cli.controller.flags import FLAGS
from kustos.cli.controller.parser import parse_flags
from kustos.cli.controller.settings import interpret
from kustos.controller.comparison.findings import Category, Finding
from kustos.controller.settings import Settings
from kustos.kube.client import Cluster
from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.errors import ApiError
from kustos.kube.resource import CONFIG_MAPS, KUSTOMIZATIONS, SECRETS, Resource
from kustos.kustomize.selectors import LabelSelector

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")


@dataclass(frozen=True)
class RunningController:
    # The Deployment's namespace and name. Empty where there is none.
    name: str
    settings: Settings
    findings: Sequence[Finding]
    version: str = ""
    # The user to compare as. Empty for the one who runs the command.
    user: str = ""
    memory_limit: int = 0
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    arguments: Sequence[str] = field(default=(), repr=False)

    def runs(self, ks: Kustomization) -> bool:
        in_scope = self.settings.watch_namespace in ("", ks.key.namespace)
        return in_scope and LabelSelector(self.settings.watch_selector).matches(ks.metadata.labels or {})

    def identity(self, config: ClusterConfig) -> ClusterConfig:
        """Returns a configuration that acts as this controller, wherever a request names no tenant."""

        async def headers() -> Headers:
            own = (pair for pair in await config.headers() if not pair[0].lower().startswith("impersonate-"))
            return [*own, ("Impersonate-User", self.user)]

        return replace(config, headers=headers) if self.user else config


def runs_in_cluster(config: ClusterConfig) -> bool:
    """Whether this process is in a Pod of the very cluster that it talks to."""
    return URL(config.server).host == os.environ.get("KUBERNETES_SERVICE_HOST")


async def find_controllers(cluster: Cluster, namespace: str, flags: Sequence[str]) -> list[RunningController]:
    """Returns the main controller first, and then its shards. With no Deployment, one that has only `flags`.

    Only one namespace is searched, since a tenant could give a Deployment of its own these names and labels.
    """
    try:
        found = [each for each in await cluster.client.list_all(DEPLOYMENTS, namespace) if _is_controller(each)]
        lack = Finding(Category.NOTE, f"there is no Deployment {namespace}/{CONTROLLER}, so default flags are assumed")
    except ApiError as error:
        found, lack = [], Finding(Category.UNCHECKED, f"the controller's flags and environment: {error}")
    found.sort(key=lambda each: (each["metadata"]["name"] != CONTROLLER, each["metadata"]["name"]))
    controllers = [await _running(cluster, each, flags) for each in found]
    return controllers or [RunningController("", interpret(flags, {"RUNTIME_NAMESPACE": namespace}).settings, [lack])]


def _is_controller(deployment: Json) -> bool:
    metadata = deployment["metadata"]
    component = (metadata.get("labels") or {}).get("app.kubernetes.io/component")
    return CONTROLLER in (metadata["name"], component)


async def _running(cluster: Cluster, deployment: Json, flags: Sequence[str]) -> RunningController:
    key = Key(deployment["metadata"]["namespace"], deployment["metadata"]["name"])
    environment, findings = await _environment(cluster, key.namespace, manager_of(deployment))
    reviewed = review(deployment, environment, flags)
    settings = interpret(reviewed.arguments, environment).settings
    if not runs_in_cluster(cluster.config):
        # Only the user decides what runs on this machine.
        own, _ = parse_flags(FLAGS, flags)
        allowed = replace(
            settings,
            plugins=dict(own["allow-kustomize-plugin"]),
            enable_helm=own["enable-helm"],
            insecure_kubeconfig_exec=own["insecure-kubeconfig-exec"],
        )
        if allowed != settings:
            message = "its flags let it run programs, which here only flags after `--` allow"
            findings.append(Finding(Category.NOTE, message))
        settings = allowed
    account = deployment["spec"]["template"]["spec"].get("serviceAccountName") or "default"
    user = f"system:serviceaccount:{key.namespace}:{account}"
    if not await _can_act_as(cluster, user, settings):
        message = f"you cannot act as its ServiceAccount {account}, so your own identity stands in for it"
        findings.append(Finding(Category.NOTE, message))
        user = ""
    findings = [*reviewed.findings, *findings]
    return RunningController(
        str(key), settings, findings, reviewed.version, user, memory_limit(deployment), environment, reviewed.arguments
    )


async def _can_act_as(cluster: Cluster, user: str, settings: Settings) -> bool:
    try:
        return await cluster.tenant(user).may("list", KUSTOMIZATIONS, Key(settings.watch_namespace, ""))
    except ApiError:
        return False


async def _environment(cluster: Cluster, namespace: str, container: Json) -> tuple[dict[str, str], list[Finding]]:
    """Returns the container's variables, and a finding for each ConfigMap or Secret of them that cannot be read."""
    environment: dict[str, str] = {}
    unread: list[Finding] = []

    async def data_of(resource: Resource, reference: Json) -> dict[str, str]:
        try:
            data = (await cluster.client.find(resource, Key(namespace, reference["name"])) or {}).get("data") or {}
        except ApiError as error:
            unread.append(Finding(Category.UNCHECKED, f"the controller's environment: {error}"))
            return {}
        if resource is CONFIG_MAPS:
            return data
        return {name: base64.b64decode(value or "").decode(errors="replace") for name, value in data.items()}

    for source in container.get("envFrom") or ():
        for resource, kind in ((CONFIG_MAPS, "configMapRef"), (SECRETS, "secretRef")):
            data = await data_of(resource, source[kind]) if kind in source else {}
            environment |= {source.get("prefix", "") + name: value for name, value in data.items()}
    for variable in container.get("env") or ():
        source, value = variable.get("valueFrom") or {}, expanded(variable.get("value", ""), environment)
        if source.get("fieldRef", {}).get("fieldPath") == "metadata.namespace":
            value = namespace
        elif "resourceFieldRef" in source:
            value = "1"  # Only the kubelet knows the number, and no outcome depends on it.
        for resource, kind in ((CONFIG_MAPS, "configMapKeyRef"), (SECRETS, "secretKeyRef")):
            if kind in source:
                value = (await data_of(resource, source[kind])).get(source[kind]["key"], "")
        environment[variable["name"]] = value
    return environment, list(dict.fromkeys(unread))
