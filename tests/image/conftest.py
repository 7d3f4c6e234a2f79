"""The image that KUSTOS_TEST_IMAGE names, run as the kubelet would run Flux's Deployment. `make test-image` sets it."""

import os
import ssl
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from kustos.localcluster.certificates import write_loopback_certificate
from kustos.localcluster.process import Will
from tests.cluster.conftest import api, artifact_server, flux, plane, pytest_runtest_makereport  # noqa: F401
from tests.support.api import Api
from tests.support.controller import DEFAULT_ENV, RUNTIME_NAMESPACE, Controller
from tests.support.manifests import manifest, secret, service_account
from tests.support.receiver import Receiver

ENGINE = str(Path(__file__).parents[2] / "tools" / "container-engine")
NAME = "kustomize-controller"
RBAC = "rbac.authorization.k8s.io"

# As `flux install` writes them, but for the address of events.
STOCK_ARGUMENTS = ["--watch-all-namespaces=true", "--log-level=info", "--log-encoding=json", "--enable-leader-election"]
STOCK_ENV = {"GOMAXPROCS": 1, "GOMEMLIMIT": 1 << 30}
STOCK_CONFINEMENT = [
    "--read-only",
    "--volume=/tmp",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--group-add=1337",
    "--cpus=1",
    "--memory=1g",
    "--memory-swap=1g",
]


def engine(*arguments):
    done = subprocess.run([ENGINE, *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Pod:
    """One container, and the files that are mounted into it."""

    def __init__(self, cluster, folder):
        self.name = f"kustos-test-{uuid.uuid4().hex[:8]}"
        self._cluster = cluster
        self.account, self.ssh = folder / "account", folder / "ssh"
        self.gitconfig, self.authority = folder / "gitconfig", folder / "authority.crt"
        self.account.mkdir()
        self.ssh.mkdir()
        self.gitconfig.touch()
        write_loopback_certificate(self.authority, folder / "server.key")
        self.server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server_tls.load_cert_chain(self.authority, folder / "server.key")
        (self.account / "ca.crt").write_bytes(cluster.plane.ca_file.read_bytes())
        (self.account / "namespace").write_text(RUNTIME_NAMESPACE)
        self._token_holder = None
        self.rotate_token()

    def command(self, image):
        mounts = {
            self.account: "/var/run/secrets/kubernetes.io/serviceaccount",
            self.ssh: "/.ssh",
            self.gitconfig: "/.gitconfig",
            self.authority: "/etc/ssl/certs/company.crt",
        }
        service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": self._cluster.plane.port}
        return [
            *(ENGINE, "run", "--rm", "--pull=never", "--network=host", f"--name={self.name}", *STOCK_CONFINEMENT),
            # podman would make /run and /var/tmp writable, which the kubelet does not.
            *(["--read-only-tmpfs=false"] if engine("name") == "podman" else []),
            *(f"--volume={source}:{target}:ro,z" for source, target in mounts.items()),
            *(f"--env={name}={value}" for name, value in (DEFAULT_ENV | STOCK_ENV | service).items()),
            image,
        ]

    def run(self, *command):
        """The output of a command in the container."""
        return engine("exec", self.name, *command)

    def rotate_token(self):
        """Replaces the token, and revokes the last one by deleting the Secret that it is bound to."""
        holder = self._cluster.create(secret(f"token-{uuid.uuid4().hex[:8]}", {}))["metadata"]["name"]
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": holder}}}
        reply = self._cluster.request("POST", f"{self._cluster.path('ServiceAccount')}/{NAME}/token", request)
        (self.account / "next").write_text(reply["status"]["token"])
        (self.account / "next").replace(self.account / "token")
        if self._token_holder:
            self._cluster.delete("Secret", self._token_holder)
        self._token_holder = holder


@pytest.fixture(scope="session")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="session")
def pod(plane):  # noqa: F811
    with Api(plane, RUNTIME_NAMESPACE) as cluster, tempfile.TemporaryDirectory(prefix="kustos-pod-") as folder:
        cluster.create(service_account(NAME))
        # Flux binds a role of its own too, which adds nothing to this one.
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": RUNTIME_NAMESPACE}],
        }
        cluster.create(manifest(f"{RBAC}/v1", "ClusterRoleBinding", "cluster-reconciler-flux-system", binding))
        pod = Pod(cluster, Path(folder))
        # A container outlives the program that started it.
        removal = Will('"$@"', ENGINE, "rm", "--force", "--volumes", pod.name)
        yield pod
        removal.execute()


@pytest.fixture(scope="session")
def shared_controller(pod, receiver, tmp_path_factory):
    image = os.environ.get("KUSTOS_TEST_IMAGE")
    assert image, "KUSTOS_TEST_IMAGE is not set: run `make test-image`"
    assert engine("name") != "buildah", "buildah only builds: running the image needs podman or docker"
    flags = [f"--events-addr={receiver.url}", *STOCK_ARGUMENTS]
    folder = tmp_path_factory.mktemp("container")
    controller = Controller(folder, None, flags, {"TMPDIR": None}, pod.command(image), default_flags=False)
    yield controller
    controller.stop()
