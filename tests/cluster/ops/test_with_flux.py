"""Beside Flux's real programs. Skipped unless both variables are set:

KUSTOS_TEST_FLUX_PROGRAMS   a folder with flux, source-controller, notification-controller and kustomize-controller
KUSTOS_TEST_FLUX_MORE_CRDS  the folders, with colons, of source-controller's and notification-controller's CRDs
"""

import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from kustos.api.names import API_VERSION, EVENT_REVISION, Reason
from kustos.events.event import Event
from kustos.events.notification import VERDICTS
from kustos.events.sinks import NotificationSink
from kustos.localcluster.crds import install_crds
from kustos.localcluster.plane import ControlPlane
from kustos.localcluster.process import Child, free_port
from tests.support.api import Api
from tests.support.controller import KUSTOS, Controller
from tests.support.flux import Flux, install_flux
from tests.support.manifests import config_map, deployment, manifest, secret
from tests.support.providers import FAILED, SUCCEEDED, Providers
from tests.support.source import file_bytes
from tests.support.waiting import eventually

PROGRAMS = os.environ.get("KUSTOS_TEST_FLUX_PROGRAMS", "")
CRDS = os.environ.get("KUSTOS_TEST_FLUX_MORE_CRDS", "")

pytestmark = pytest.mark.skipif(
    not (PROGRAMS and CRDS), reason="KUSTOS_TEST_FLUX_PROGRAMS and KUSTOS_TEST_FLUX_MORE_CRDS are not both set"
)


@pytest.fixture(scope="module")
def flux_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("with-flux"), controller_manager=False) as plane, Api(plane) as api:
        install_flux(plane)
        files = [file for folder in CRDS.split(os.pathsep) for file in Path(folder).glob("*.yaml")]
        install_crds(api, [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files])
        yield plane


@pytest.fixture
def flux(flux_plane, artifact_server, tmp_path, request):
    controller = Controller(tmp_path / "controller", flux_plane.controller_kubeconfig)
    flux = Flux(flux_plane, artifact_server, controller, tmp_path, request.node.name)
    yield flux
    flux.close()
    controller.kill()


@pytest.fixture
def start(flux, tmp_path, request):
    """Starts one of Flux's controllers, with its ports on loopback."""

    def start(name, *flags):
        command = [Path(PROGRAMS, name), "--metrics-addr=0", f"--health-addr=127.0.0.1:{free_port()}", *flags]
        environment = {"KUBECONFIG": str(flux.plane.kubeconfig), "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        child = Child(name, command, tmp_path / f"{name}.log", environment)
        request.addfinalizer(child.stop)
        child.wait_until(lambda: "Starting workers" in child.log.read_text())

    return start


@pytest.fixture
def cli(flux):
    def run(arguments, succeeds=True):
        command = [Path(PROGRAMS, "flux"), f"--kubeconfig={flux.plane.kubeconfig}", "--timeout=60s", *arguments.split()]
        done = subprocess.run([*command, "-n", flux.namespace], capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


class Repository:
    """A Git repository, served by `git http-backend`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                path, _, query = self.path.partition("?")
                request = {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
                request |= {"CONTENT_TYPE": self.headers.get("Content-Type", ""), "GIT_HTTP_EXPORT_ALL": "1"}
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                environment = os.environ | request | {"GIT_PROJECT_ROOT": str(folder)}
                reply = subprocess.check_output(["git", "http-backend"], input=body, env=environment)
                self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

            do_POST = do_GET

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/.git"

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
        return subprocess.check_output(["git", "-C", self.folder, *identity, *arguments], text=True).strip()

    def commit(self, objects):
        (self.folder / "all.yaml").write_bytes(file_bytes(objects))
        self.git("add", ".")
        self.git("commit", "--message=change")
        return f"main@sha1:{self.git('rev-parse', 'HEAD')}"


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "repository")
    threading.Thread(target=repository.server.serve_forever, daemon=True).start()
    yield repository
    repository.server.shutdown()
    repository.server.server_close()


def test_the_flux_cli(flux, api, cli):
    app = flux.deploy({"all.yaml": [config_map("a"), deployment("d")]})
    short = app.source.revision[:18]
    assert f"app {short} False True Applied revision: {short}" in " ".join(cli("get kustomizations").split())
    tree = cli("tree kustomization app")
    assert f"ConfigMap/{flux.namespace}/a" in tree
    assert f"Deployment/{flux.namespace}/d" in tree
    trace = " ".join(cli("trace deployment d").split())
    assert "Status: Managed by Flux --- Kustomization: app" in trace
    assert f"Revision: {app.source.revision}" in trace
    eventually(lambda: f"ConfigMap/{flux.namespace}/a created" in cli("events --for Kustomization/app"))

    api.delete("ConfigMap", "a")
    assert f"applied revision {app.source.revision}" in cli("reconcile kustomization app")
    assert api.names("ConfigMap") == {"a"}

    cli("suspend kustomization app")
    assert "suspended" in cli("reconcile kustomization app", succeeds=False)
    app.source.commit({"b.yaml": config_map("b")})
    assert f"applied revision {app.source.revision}" in cli("resume kustomization app")
    assert api.names("ConfigMap") == {"b"}

    app.source.commit({"b.yaml": "a: [unclosed"})
    app.wait_reason("BuildFailed")
    assert "b.yaml" in cli("get kustomizations")
    cli("delete kustomization app --silent")
    api.wait_gone("ConfigMap", "b")


def test_source_controller_with_a_git_server(flux, api, cli, start, repository, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "data").mkdir()
    start(
        "source-controller",
        f"--storage-path={tmp_path}/data",
        f"--storage-addr={address}",
        f"--storage-adv-addr={address}",
    )
    flux.use_controller()
    first = repository.commit([config_map("a")])
    cli(f"create source git repo --url={repository.url} --branch=main --interval=1h")
    created = cli(f"create kustomization app --source=repo --prune --target-namespace={flux.namespace} --interval=1h")
    assert f"applied revision {first}" in created

    second = repository.commit([config_map("b")])
    assert f"applied revision {second}" in cli("reconcile kustomization app --with-source")
    assert api.names("ConfigMap") == {"b"}


@pytest.fixture
def notify(api, start):
    """Starts notification-controller with an Alert for each Provider spec, and returns its address."""

    def notify(*providers):
        group = "notification.toolkit.fluxcd.io/v1beta3"
        for spec in providers:
            api.create(manifest(group, "Provider", spec["type"], {"spec": spec}))
            alert = {"providerRef": {"name": spec["type"]}, "eventSources": [{"kind": "Kustomization", "name": "*"}]}
            api.create(manifest(group, "Alert", spec["type"], {"spec": alert}))
        address = f"127.0.0.1:{free_port()}"
        start("notification-controller", f"--events-addr={address}", f"--receiverAddr=127.0.0.1:{free_port()}")
        return f"http://{address}/"

    return notify


@pytest.fixture
def providers(api):
    api.create(secret("token", {"token": "not-a-real-token"}))
    with Providers("token") as providers:
        yield providers


def test_notification_controller_with_a_webhook(flux, notify, receiver):
    controller = flux.start_controller(f"--events-addr={notify({'type': 'generic', 'address': receiver.url})}")

    app = flux.deploy({"a.yaml": config_map("a")}, annotations={"event.toolkit.fluxcd.io/team": "blue"})
    (created,) = receiver.wait(f"ConfigMap/{flux.namespace}/a created", severity="info")
    assert created["metadata"] == {"revision": app.source.revision, "team": "blue"}
    app.source.commit({"a.yaml": "a: [unclosed"})
    assert receiver.wait(severity="error")[0]["reason"] == "BuildFailed"
    assert "unable to record event" not in controller.log_text


def test_suspending_a_failed_kustomization_leaves_its_commit_red_and_its_incident_open(flux, notify, providers):
    flux.start_controller(f"--events-addr={notify(*providers.specs)}")
    source = flux.source({"a.yaml": "a: [unclosed"})
    commit = {"event.toolkit.fluxcd.io/commit": source.revision}
    app = flux.kustomization(source, annotations=commit)
    providers.wait_for(FAILED)

    app.patch(suspend=True)
    eventually(lambda: "Reconciliation is suspended" in providers.chat)
    source.commit({"README.md": "Nothing to apply, so that Gitea is told of no progress."})
    app.patch(suspend=False)
    providers.wait_for({name: FAILED[name] + SUCCEEDED[name] for name in FAILED})


async def test_no_event_of_our_own_sets_a_commit_status_or_touches_an_incident(flux, notify, providers):
    involved = {"apiVersion": API_VERSION, "kind": "Kustomization", "namespace": flux.namespace, "name": "app"}
    revision = f"main@sha1:{'a' * 40}"
    metadata = {EVENT_REVISION: revision, "event.toolkit.fluxcd.io/commit": revision}
    events = [
        Event(involved | {"uid": "1"}, is_error, reason, f"{reason} {is_error}", metadata, time.time())
        for reason in [*(set(Reason) - VERDICTS), "NotYetKnown"]
        for is_error in (False, True)
    ]
    sink = NotificationSink(notify(*providers.specs), "test")
    try:
        for event in events:
            await sink.send(event, again=False)
        eventually(lambda: set(providers.chat) == {event.message for event in events})
        await sink.send(replace(events[-1], reason=Reason.BUILD_FAILED, message="a verdict"), again=False)
    finally:
        await sink.close()
    providers.wait_for(FAILED)


def test_a_rolling_swap_to_kustos_and_back(flux, api):
    # Upstream takes the lease's namespace from a pod's files alone, so it gets a private /var/run with that file.
    script = (
        'mount -t tmpfs none /var/run && mkdir -p "$0" && printf %s "$RUNTIME_NAMESPACE" >"$0/namespace" && exec "$@"'
    )
    in_pod = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        script,
        "/var/run/secrets/kubernetes.io/serviceaccount",
    ]
    upstream = [*in_pod, f"{PROGRAMS}/kustomize-controller"]
    flags = ["--enable-leader-election", "--leader-election-retry-period=200ms", "--watch-label-selector=!shard"]

    def objects():
        found = api.list("ConfigMap") + api.list("Deployment") + api.list("Secret")
        return {obj["metadata"]["uid"]: obj["metadata"]["resourceVersion"] for obj in found}

    old = flux.start_controller(*flags, program=upstream, env={"RUNTIME_NAMESPACE": flux.namespace})
    password = manifest("v1", "Secret", "s", {"stringData": {"password": "x"}})
    app = flux.deploy({"all.yaml": [config_map("a"), deployment("d"), password]})
    before, inventory = objects(), app.status["inventory"]
    for program in (KUSTOS, upstream):
        new = flux.start_controller(*flags, program=program, env={"RUNTIME_NAMESPACE": flux.namespace})
        app.reconcile()
        assert new.logs(name="app") == []
        assert old.stop() == 0
        app.reconcile()
        app.wait_ready()
        assert (objects(), app.status["inventory"], len(api.list("Lease"))) == (before, inventory, 1)
        old = new
    app.source.commit({"all.yaml": config_map("a")})
    app.wait_ready()
    assert len(objects()) == 1
