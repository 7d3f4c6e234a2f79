"""What a render needs from the cluster: variables and keys, read as the controller."""

import base64

from kustos.api.errors import BuildFailed
from kustos.api.extensions import extensions_of
from kustos.api.kustomization import Kustomization
from kustos.api.meta import Key
from kustos.controller.settings import Settings
from kustos.credentials import Credentials
from kustos.kube.client import Client
from kustos.kube.errors import ApiError, KubeError
from kustos.kube.resource import CONFIG_MAPS, SECRETS
from kustos.render import RenderInputs
from kustos.render.outside import AsyncUnwrap


class RenderInputsReader:
    def __init__(self, client: Client, credentials: Credentials, settings: Settings) -> None:
        self._client = client
        self._credentials = credentials
        self._settings = settings

    async def read(self, ks: Kustomization) -> tuple[RenderInputs, AsyncUnwrap | None]:
        """Reads a Kustomization's variables and keys. Also returns the way to ask its key services."""
        settings = self._settings
        variables, secret_values = await _variables(self._client, ks)
        decryption = await self._credentials.decryption(ks)
        inputs = RenderInputs(
            name=ks.metadata.name,
            namespace=ks.metadata.namespace,
            spec=ks.spec,
            variables=variables,
            secret_values=[*secret_values, *decryption.secret_values],
            keys=decryption.keys,
            strict=settings.strict_substitutions,
            remote_bases=not settings.no_remote_bases,
            typed_substitution=extensions_of(ks).substitute,
            plugins=dict(settings.plugins),
            helm=settings.enable_helm,
        )
        return inputs, decryption.unwrap


async def _variables(client: Client, ks: Kustomization) -> tuple[dict[str, str], list[str]]:
    variables: dict[str, str] = {}
    secret_values: list[str] = []
    for reference in ks.spec.post_build.substitute_from if ks.spec.post_build else ():
        resource = SECRETS if reference.kind == "Secret" else CONFIG_MAPS
        try:
            data = (await client.get(resource, Key(ks.metadata.namespace, reference.name))).get("data") or {}
        except KubeError as error:
            if reference.optional and isinstance(error, ApiError) and error.object_missing:
                continue
            message = f"post build failed: substitute from '{reference.kind}/{reference.name}' error: {error}"
            raise BuildFailed(message, transient=error.transient) from error
        if resource is SECRETS:
            data = {
                name: base64.b64decode(value or "").decode(errors="surrogateescape") for name, value in data.items()
            }
            secret_values += data.values()
        variables |= data
    return variables, secret_values
