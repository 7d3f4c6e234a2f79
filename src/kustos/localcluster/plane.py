"""etcd, kube-apiserver and kube-controller-manager on loopback. No kubelet runs, so no Pod starts."""

import base64
import http.client
import json
import secrets
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from kustos.localcluster.admin import Admin
from kustos.localcluster.certificates import write_key, write_loopback_certificate
from kustos.localcluster.errors import RequestFailed
from kustos.localcluster.process import Child, free_port
from kustos.localcluster.programs import CONTROL_PLANE, ensure_programs

# etcd takes no credentials, so it listens on sockets in the private folder. It wants their names as host:port.
ETCD_CLIENT_URL = "unix://etcd-client:0"
ETCD_PEER_URL = "unix://etcd-peer:0"

# What deletion and RBAC need. The workload controllers would only make Pods that never start.
CONTROLLERS = (
    "namespace",
    "garbagecollector",
    "serviceaccount",
    "serviceaccount-token",
    "clusterrole-aggregation",
    "pvc-protection",
    "pv-protection",
)


class ControlPlane:
    """Runs while it is entered. Its data, keys and logs are in `folder`.

    There are two users, both cluster administrators: `admin` (`token`, `kubeconfig`) and
    `kustomize-controller` (`controller_token`, `controller_kubeconfig`).
    """

    def __init__(
        self,
        folder: Path,
        *,
        controller_manager: bool = True,
        apiserver: Path | None = None,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self.folder = folder.absolute()
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.ca_file = self.folder / "server.crt"
        self.token = secrets.token_hex(16)
        self.kubeconfig = self.folder / "kubeconfig"
        self.controller_token = secrets.token_hex(16)
        self.controller_kubeconfig = self.folder / "controller.kubeconfig"
        self._with_controller_manager = controller_manager
        self._apiserver_flags = apiserver_flags
        self._programs = {"kube-apiserver": apiserver} if apiserver else {}
        self._children: dict[str, Child] = {}

    def __enter__(self) -> Self:
        wanted = {name: package for name, package in CONTROL_PLANE.items() if name not in self._programs}
        if not self._with_controller_manager:
            wanted.pop("kube-controller-manager")
        self._programs |= ensure_programs(wanted)
        self._write_credentials()
        try:
            self._start_etcd()
            self.start_apiserver()
            if self._with_controller_manager:
                self._start_controller_manager()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        while self._children:
            self._children.popitem()[1].stop()

    @property
    def apiserver_pid(self) -> int:
        return self._children["kube-apiserver"].pid

    def check(self) -> None:
        """Raises if one of the programs has ended."""
        for child in self._children.values():
            child.check()

    def kubeconfig_text(self, *, token: str | None = None, server: str | None = None) -> str:
        """Returns a kubeconfig that refers to no file; by default the administrator's."""
        cluster = {
            "server": server or self.server,
            "certificate-authority-data": base64.b64encode(self.ca_file.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token or self.token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        return json.dumps(config, indent=2)

    def start_apiserver(self) -> None:
        apiserver = self._start(
            "kube-apiserver",
            f"--etcd-servers={ETCD_CLIENT_URL}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-account.key",
            "--service-account-signing-key-file=service-account.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged=true",
            # A webhook's Service then fails at once for want of endpoints, and no cluster IP is dialled.
            "--enable-aggregator-routing=true",
            # Streamed lists need a newer etcd than conda-forge has.
            "--feature-gates=WatchList=false",
            *self._apiserver_flags,
        )
        with Admin(self.server, self.token, self.ca_file) as admin:
            apiserver.wait_until(lambda: _is_serving(admin))

    def stop_apiserver(self) -> None:
        self._children.pop("kube-apiserver").stop()

    def _write_credentials(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        write_loopback_certificate(self.ca_file, self.folder / "server.key")
        write_key(self.folder / "service-account.key")
        users = {"admin": self.token, "kustomize-controller": self.controller_token}
        (self.folder / "tokens.csv").write_text(
            "".join(f"{token},{user},{user},system:masters\n" for user, token in users.items())
        )
        for path, token in ((self.kubeconfig, self.token), (self.controller_kubeconfig, self.controller_token)):
            path.touch(0o600)
            path.write_text(self.kubeconfig_text(token=token))

    def _start_etcd(self) -> None:
        usage = subprocess.run([self._programs["etcd"], "--help"], capture_output=True, check=False)
        progress = "--watch-progress-notify-interval"
        if progress.encode() not in usage.stdout + usage.stderr:
            progress = "--experimental-watch-progress-notify-interval"  # its name before 3.6
        etcd = self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={ETCD_CLIENT_URL}",
            f"--advertise-client-urls={ETCD_CLIENT_URL}",
            f"--listen-peer-urls={ETCD_PEER_URL}",
            f"--initial-advertise-peer-urls={ETCD_PEER_URL}",
            f"--initial-cluster=default={ETCD_PEER_URL}",
            "--unsafe-no-fsync",  # the data is thrown away
            "--heartbeat-interval=20",
            "--election-timeout=100",  # the lone member waits this long to elect itself
            f"{progress}=1s",  # without it, watches get no bookmarks
        )
        etcd.wait_until((self.folder / ETCD_CLIENT_URL.removeprefix("unix://")).exists)

    def _start_controller_manager(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(CONTROLLERS)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--service-account-private-key-file=service-account.key",
            "--root-ca-file=server.crt",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )

    def _start(self, name: str, *flags: str) -> Child:
        self._children[name] = Child(name, [self._programs[name], *flags], self.folder / f"{name}.log")
        return self._children[name]


def _is_serving(admin: Admin) -> bool:
    try:
        admin.request("GET", "/readyz")
        admin.request("GET", "/api/v1/namespaces/default")
    except (OSError, http.client.HTTPException, RequestFailed):
        return False
    return True
