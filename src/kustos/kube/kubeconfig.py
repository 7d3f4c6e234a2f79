"""From a kubeconfig, or from the pod that we run in, to a ClusterConfig."""

import base64
import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from yarl import URL

from kustos.kube.config import ClusterConfig, Headers
from kustos.kube.kubeconfig_auth import ExecPlugin, TokenFile, bearer, header
from kustos.kube.kubeconfig_file import KubeconfigError, Selection, Server, User, content, parse, read, select
from kustos.network import NetworkConfigError
from kustos.network.proxy import is_loopback, parse_proxy, proxy_for
from kustos.network.tls import KeyPair, Tls

__all__ = ["KubeconfigError", "load_config", "pod_namespace", "tenant_config"]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def load_config(path: Path | None = None, context: str | None = None) -> ClusterConfig:
    """Loads the connection from `path`, else the files in KUBECONFIG, else the pod's ServiceAccount, else
    ~/.kube/config.
    """
    listed = os.environ.get("KUBECONFIG", "")
    paths = [path] if path else [Path(name) for name in listed.split(os.pathsep) if name and Path(name).exists()]
    if not paths:
        if not context and os.environ.get("KUBERNETES_SERVICE_HOST") and (SERVICE_ACCOUNT / "token").exists():
            return _connect(_in_cluster())
        if listed:
            raise KubeconfigError(f"no file named in KUBECONFIG exists: {listed}")
        paths = [Path.home() / ".kube" / "config"]
        if not paths[0].exists():
            raise KubeconfigError(f"no cluster to talk to: KUBECONFIG is not set, and {paths[0]} does not exist")
    configs = [read(each) for each in paths]
    try:
        context = context or next((each.current_context for each in configs if each.current_context), "")
        return replace(_connect(select(configs, context)), context=context)
    except KubeconfigError as error:
        raise KubeconfigError(f"{os.pathsep.join(map(str, paths))}: {error}") from None


def tenant_config(data: bytes, *, allow_exec: bool, allow_insecure_tls: bool) -> ClusterConfig:
    """Loads a kubeconfig that a tenant wrote.

    It is rebuilt from the allowed fields, so it can read none of our files.
    """
    try:
        server, user, namespace = select([parse(data)])
        allowed_server = Server(
            server=server.server,
            tls_server_name=server.tls_server_name,
            insecure_skip_tls_verify=server.insecure_skip_tls_verify and allow_insecure_tls,
            certificate_authority_data=server.certificate_authority_data,
            proxy_url=server.proxy_url,
            extensions=server.extensions,
        )
        allowed_user = User(
            token=user.token,
            username=user.username,
            password=user.password,
            client_certificate_data=user.client_certificate_data,
            client_key_data=user.client_key_data,
            exec=user.exec if allow_exec else None,
        )
        anonymous = allowed_user == User()
        if anonymous and user.token_file:
            raise KubeconfigError("tokenFile names a file; use token")
        config = _connect(Selection(allowed_server, allowed_user, namespace), tenant=True)
        return replace(
            config,
            credential_hint=_ignored_credential(user) if anonymous else "",
            trust_hint=_ignored_trust(server),
        )
    except KubeconfigError as error:
        raise KubeconfigError(f"invalid kubeconfig: {error}") from None


def pod_namespace() -> str:
    """Returns the namespace of the pod that we run in. It is empty outside a pod."""
    try:
        return (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError:
        return ""


def _ignored_credential(user: User) -> str:
    """Says why a tenant's requests go out with no credential."""
    if user.exec:
        return "the kubeconfig's exec is not allowed unless the controller runs with --insecure-kubeconfig-exec"
    if user.client_certificate or user.client_key:
        return "the kubeconfig's client-certificate or client-key names a file; use the fields that end in -data"
    if user.auth_provider:
        return "the kubeconfig's auth-provider is not allowed; use a token or a client certificate"
    return ""


def _ignored_trust(server: Server) -> str:
    """Says why a tenant's server is verified against the system's authorities."""
    if server.certificate_authority_data:
        return ""
    if server.certificate_authority:
        return "the kubeconfig's certificate-authority names a file; use certificate-authority-data"
    if server.insecure_skip_tls_verify:
        return "the kubeconfig's insecure-skip-tls-verify needs the controller's --insecure-kubeconfig-tls"
    return ""


def _in_cluster() -> Selection:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    authority = SERVICE_ACCOUNT / "ca.crt"
    server = Server(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(authority) if authority.exists() else "",
    )
    return Selection(server, User(token_file=str(SERVICE_ACCOUNT / "token")), pod_namespace() or "default")


def _connect(selection: Selection, *, tenant: bool = False) -> ClusterConfig:
    server, user, namespace = selection

    def read_authority() -> bytes:
        return content("certificate-authority", server.certificate_authority_data, server.certificate_authority)

    def read_key_pair() -> KeyPair:
        certificate = content("client-certificate", user.client_certificate_data, user.client_certificate)
        return certificate, content("client-key", user.client_key_data, user.client_key)

    authority, (certificate, _) = read_authority(), read_key_pair()
    scheme = "https" if authority or certificate or server.insecure_skip_tls_verify else "http"
    url = _server_url(server.server if "://" in server.server else f"{scheme}://{server.server}")

    tls = None
    try:
        proxy = parse_proxy(server.proxy_url, "proxy-url") if server.proxy_url else proxy_for(url)
        if url.scheme == "https":
            if authority and server.insecure_skip_tls_verify:
                raise KubeconfigError("a certificate authority and insecure-skip-tls-verify exclude each other")
            tls = Tls(read_authority if authority else None, read_key_pair, insecure=server.insecure_skip_tls_verify)
            tls.load()
    except NetworkConfigError as error:
        raise KubeconfigError(str(error)) from None
    impersonation = _impersonation(user)
    if not tls and not is_loopback(url.host or ""):
        user = User()  # As with kubectl, no credential crosses a network in the clear.

    changing = _changing_credential(server, user, authority, tls, tenant=tenant)
    fixed = [*(() if changing else _fixed_credential(user)), *impersonation]

    async def headers() -> Headers:
        return [*await changing.headers(), *fixed] if changing else fixed

    return ClusterConfig(
        server=str(url),
        tls=tls,
        headers=headers,
        on_unauthorized=changing.forget if changing else None,
        server_name=server.tls_server_name if tls and server.tls_server_name else None,
        proxy=str(proxy) if proxy else None,
        namespace=namespace,
    )


def _server_url(text: str) -> URL:
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url.with_user(None)
    except ValueError:
        pass
    raise KubeconfigError("server is not an http or https URL")


def _changing_credential(
    server: Server, user: User, authority: bytes, tls: Tls | None, *, tenant: bool
) -> TokenFile | ExecPlugin | None:
    if user.token_file:
        return TokenFile(Path(user.token_file), fallback=user.token)
    if not user.exec or user.token or user.username or user.client_certificate or user.client_certificate_data:
        return None
    extensions = {each.name: each.extension for each in server.extensions}
    cluster = {
        "server": server.server,
        "tls-server-name": server.tls_server_name,
        "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": server.proxy_url,
        "config": extensions.get("client.authentication.k8s.io/exec"),
    }
    return ExecPlugin(user.exec, {name: value for name, value in cluster.items() if value}, tls, tenant=tenant)


def _fixed_credential(user: User) -> Headers:
    if user.token:
        return bearer(user.token)
    if user.username:
        return [("Authorization", f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}")]
    if provider := user.auth_provider:
        if provider.name != "oidc" or "id-token" not in provider.config:
            raise KubeconfigError(f"the auth-provider {provider.name!r} is not supported; use an exec plugin")
        return bearer(provider.config["id-token"])
    return ()


def _impersonation(user: User) -> Headers:
    pairs = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    pairs += [("Impersonate-Group", group) for group in user.as_groups]
    for name, values in user.as_user_extra.items():
        pairs += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
    return [header(name, value) for name, value in pairs if value]
