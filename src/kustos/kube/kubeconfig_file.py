"""The kubeconfig format. It holds credentials, so no error quotes it."""

import base64
import binascii
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kustos.kube.errors import KubeError
from kustos.yamlio import YamlError, load_all_yaml11


class KubeconfigError(KubeError):
    pass


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Server(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None


class Context(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedServer(msgspec.Struct):
    name: str = ""
    cluster: Server = msgspec.field(default_factory=Server)


class _NamedUser(msgspec.Struct):
    name: str = ""
    user: User = msgspec.field(default_factory=User)


class _NamedContext(msgspec.Struct):
    name: str = ""
    context: Context = msgspec.field(default_factory=Context)


class Kubeconfig(msgspec.Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_NamedServer] = []
    users: list[_NamedUser] = []
    contexts: list[_NamedContext] = []


class Selection(NamedTuple):
    server: Server
    user: User
    namespace: str


def parse(data: bytes) -> Kubeconfig:
    try:
        documents = load_all_yaml11(data, "kubeconfig")
    except YamlError as error:
        raise KubeconfigError(f"line {error.line}: {error.problem}" if error.line else error.problem) from None
    try:
        return msgspec.convert(_without_nulls(documents[0] or {}) if documents else {}, Kubeconfig)
    except (msgspec.ValidationError, RecursionError) as error:
        raise KubeconfigError(f"not a kubeconfig: {error}") from None


def read(path: Path) -> Kubeconfig:
    """Reads a kubeconfig, and makes its paths absolute, since they are relative to the file."""
    try:
        config = parse(path.read_bytes())
    except OSError as error:
        raise KubeconfigError(f"cannot read {path}: {error.strerror}") from None
    except KubeconfigError as error:
        raise KubeconfigError(f"{path}: {error}") from None

    def absolute(name: str) -> str:
        return name and str(path.absolute().parent / name)

    for server in (entry.cluster for entry in config.clusters):
        server.certificate_authority = absolute(server.certificate_authority)
    for user in (entry.user for entry in config.users):
        user.client_certificate, user.client_key = absolute(user.client_certificate), absolute(user.client_key)
        user.token_file = absolute(user.token_file)
        if user.exec and os.sep in user.exec.command:
            user.exec.command = absolute(user.exec.command)
    return config


def select(configs: Iterable[Kubeconfig], context_name: str | None = None) -> Selection:
    """Picks a context, with its cluster and user.

    Among several files, the first to define a name or the current context wins.
    """
    servers: dict[str, Server] = {}
    users: dict[str, User] = {}
    contexts: dict[str, Context] = {}
    for config in configs:
        context_name = context_name or config.current_context
        servers = {entry.name: entry.cluster for entry in config.clusters} | servers
        users = {entry.name: entry.user for entry in config.users} | users
        contexts = {entry.name: entry.context for entry in config.contexts} | contexts
    if not context_name:
        raise KubeconfigError("current-context is not set")
    if (context := contexts.get(context_name)) is None:
        raise KubeconfigError(f"there is no context {context_name!r} (it has: {', '.join(sorted(contexts)) or 'none'})")
    if (server := servers.get(context.cluster)) is None:
        raise KubeconfigError(f"context {context_name!r} names the cluster {context.cluster!r}, which is not defined")
    if not server.server:
        raise KubeconfigError(f"cluster {context.cluster!r} has no server")
    # kubectl takes a user that is not defined for an anonymous one, and people rely on it with `kubectl proxy`.
    return Selection(server, users.get(context.user, User()), context.namespace or "default")


def content(field: str, inline: str, path: str) -> bytes:
    """Returns the value of a pair of fields such as `client-key-data` and `client-key`."""
    try:
        if inline:
            return base64.b64decode("".join(inline.split()), validate=True)
        return Path(path).read_bytes() if path else b""
    except (binascii.Error, ValueError):
        raise KubeconfigError(f"{field}-data is not base64") from None
    except OSError as error:
        raise KubeconfigError(f"cannot read {field} {path}: {error.strerror}") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
