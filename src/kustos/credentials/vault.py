"""Vault's and OpenBao's transit engine. The address comes from the encrypted file, so it decides no trust."""

import asyncio
import os
import time
from pathlib import Path

import msgspec
from yarl import URL

from kustos.api.masking import Masker
from kustos.api.meta import Json, Key
from kustos.credentials.cache import Expiring
from kustos.credentials.errors import CredentialError, ServiceRefused
from kustos.credentials.fields import decode_base64
from kustos.credentials.http import request_json, text_at
from kustos.credentials.identity import Identity
from kustos.credentials.retry import RETRIES
from kustos.kube.errors import KubeError
from kustos.kube.resource import CONFIG_MAPS
from kustos.network.roots import read_files
from kustos.network.tls import KeyPair, Tls
from kustos.sops import WrappedKey
from kustos.yamlio import YamlError
from kustos.yamlio.reader import load_first_yaml11

_ALLOWLIST = "SOPS_HC_VAULT_ALLOWLIST"
_CONFIG_KEY = "config.yaml"


class _Instance(msgspec.Struct, rename="camel"):
    address: str = ""
    login_path: str = ""


class _Config(msgspec.Struct):
    instances: list[_Instance] | None = None


async def unwrap(key: WrappedKey, identity: Identity, own_token: str, config_map: Key | None) -> bytes:
    """Has Vault decrypt a data key.

    It uses the tenant's token, else logs in where the ConfigMap says, else uses the controller's token.
    """
    address = key.recipient
    url = _url(address, f"{key.engine_path}/decrypt/{key.name}")
    listed = _on_allowlist(address)
    if listed is False:
        raise CredentialError(f"{_ALLOWLIST} does not allow {address}")
    if own_token:
        return await _decrypt(url, key, own_token)
    if config_map and (login_path := await _login_path(identity, config_map, address)):
        return await _decrypt_logged_in(url, key, identity, login_path)
    token = "" if config_map and identity.account_name else _controller_token()
    if token and (listed or address.rstrip("/") == os.environ.get("VAULT_ADDR", "").rstrip("/")):
        return await _decrypt(url, key, token)
    if config_map:
        raise CredentialError(f"cannot log in to '{address}': add it, with its loginPath, to ConfigMap '{config_map}'")
    if token:
        raise CredentialError(
            f"the controller's Vault token is not sent to '{address}'; "
            f"to allow it, name the address in the controller's VAULT_ADDR or {_ALLOWLIST}"
        )
    raise CredentialError("no Vault token: there is no sops.vault-token, --sops-vault-configmap or VAULT_TOKEN")


def retries() -> int:
    """Returns how often a request is repeated, which the operator can set as for Vault's own client."""
    chosen = os.environ.get("VAULT_MAX_RETRIES", "")
    return int(chosen) if chosen.isdecimal() else RETRIES


def _url(address: str, path: str) -> URL:
    """Returns the URL of a call. Nothing in the file may steer the request to another of Vault's endpoints."""
    steps = [step for step in path.split("/") if step]
    try:
        url = URL(address)
        plain = url.scheme in ("http", "https") and url.host and not any(char in address for char in "@?#%\\")
    except ValueError:
        plain = False
    if not plain or {".", ".."} & {*steps, *address.split("/")}:
        raise CredentialError("not a valid Vault address and path")
    return url.joinpath("v1", *steps)


def _on_allowlist(address: str) -> bool | None:
    """Whether the address is on the operator's list, or None where there is no list."""
    allowed = os.environ.get(_ALLOWLIST)
    if not allowed:
        return None
    prefixes = tuple(entry.strip().rstrip("/") + "/" for entry in allowed.split(",") if entry.strip())
    return allowed == "all" or f"{address}/".startswith(prefixes)


def _controller_token() -> str:
    if token := os.environ.get("VAULT_TOKEN"):
        return token.strip()
    try:
        return (Path.home() / ".vault-token").read_text().strip()
    except (OSError, RuntimeError, UnicodeError):
        return ""


async def _login_path(identity: Identity, config_map: Key, address: str) -> str:
    try:
        data = (await identity.client.get(CONFIG_MAPS, config_map)).get("data") or {}
    except KubeError as error:
        raise CredentialError(f"cannot read ConfigMap '{config_map}', which lists the Vault servers: {error}") from None
    if _CONFIG_KEY not in data:
        raise CredentialError(f"ConfigMap '{config_map}' must list the Vault servers under the key '{_CONFIG_KEY}'")
    try:
        config = msgspec.convert(load_first_yaml11(data[_CONFIG_KEY], _CONFIG_KEY) or {}, _Config)
    except (YamlError, msgspec.ValidationError) as error:
        raise CredentialError(f"the list of Vault servers in ConfigMap '{config_map}' is not valid: {error}") from None
    return {instance.address: instance.login_path for instance in config.instances or ()}.get(address, "")


async def _decrypt_logged_in(url: URL, key: WrappedKey, identity: Identity, login_path: str) -> bytes:
    logged_in_now = False

    async def log_in() -> Expiring[str]:
        nonlocal logged_in_now
        logged_in_now = True
        return await _log_in(identity, key.recipient, login_path)

    while True:
        token = await identity.cached(("vault", key.recipient, login_path), log_in)
        try:
            return await _decrypt(url, key, token.value)
        except ServiceRefused as error:
            if error.status == 403:  # the token may be revoked or used up, or its role may since have more rights
                identity.forget_tokens()
            if error.status != 403 or logged_in_now:
                raise


async def _log_in(identity: Identity, address: str, login_path: str) -> Expiring[str]:
    account = await identity.account_key()
    role = f"{account.namespace}_{account.name}"
    proof = await identity.kubernetes_token([address])
    try:
        answer = await _post(_url(address, login_path), {"role": role, "jwt": proof.value})
        token = text_at(answer, "auth", "client_token")
    except ServiceRefused as error:
        raise ServiceRefused(
            f"Vault refused the login of role '{role}' at '{login_path}': {error}", error.status
        ) from None
    lease = answer["auth"].get("lease_duration")
    return Expiring(
        token, min(proof.expires, time.time() + lease) if isinstance(lease, int) and lease else proof.expires
    )


async def _decrypt(url: URL, key: WrappedKey, token: str) -> bytes:
    try:
        answer = await _post(url, {"ciphertext": key.ciphertext}, token)
    except ServiceRefused as error:
        raise ServiceRefused(f"Vault refused to decrypt: {Masker([token]).mask(str(error))}", error.status) from None
    return decode_base64(text_at(answer, "data", "plaintext"), "Vault's answer")


async def _post(url: URL, body: Json, token: str = "") -> Json:
    env = os.environ
    headers = {"X-Vault-Request": "true", "X-Vault-Token": token, "X-Vault-Namespace": env.get("VAULT_NAMESPACE", "")}
    return await request_json(
        "POST",
        url,
        {name: value for name, value in headers.items() if value},
        body,
        tls=await asyncio.to_thread(_tls),
        server_name=env.get("VAULT_TLS_SERVER_NAME"),
        proxy=env.get("VAULT_PROXY_ADDR") or env.get("VAULT_HTTP_PROXY"),
    )


def _tls() -> Tls | None:
    """Returns the TLS settings from the variables of Vault's own client.

    Their files are read each time, since they rotate.
    """
    ca_file, ca_text, ca_folder, certificate, key, skip = (
        os.environ.get(f"VAULT_{name}") or None
        for name in ("CACERT", "CACERT_BYTES", "CAPATH", "CLIENT_CERT", "CLIENT_KEY", "SKIP_VERIFY")
    )
    if not (ca_file or ca_text or ca_folder or certificate or skip):
        return None

    def authorities() -> bytes:
        if ca_file:
            return Path(ca_file).read_bytes()
        return ca_text.encode() if ca_text else read_files(sorted(Path(ca_folder or "").rglob("*")))

    def key_pair() -> KeyPair:
        return (Path(certificate).read_bytes(), Path(key or certificate).read_bytes()) if certificate else (b"", b"")

    insecure = (skip or "").lower() in ("1", "t", "true")
    try:
        return Tls(authorities if ca_file or ca_text or ca_folder else None, key_pair, insecure=insecure).load()
    except (OSError, ValueError) as error:
        raise CredentialError(f"the controller's VAULT_* certificates cannot be used: {error}") from None
