"""The controller as a black box: ours, or the program that KUSTOS_TEST_CONTROLLER names."""

import http.client
import json
import os
import sys
from contextlib import closing

from kustos.localcluster.process import Child, free_port
from tests.support.waiting import TIMEOUT, eventually

KUSTOS = [sys.executable, "-m", "kustos", "controller"]
OTHER_PROGRAM = os.environ.get("KUSTOS_TEST_CONTROLLER")
RUNTIME_NAMESPACE = "flux-system"

DEFAULT_FLAGS = {"--feature-gates": "ExternalArtifact=true", "--http-retry": "2"}
# Upstream polls its dependencies, and a wait holds one of its workers.
UPSTREAM_FLAGS = {"--requeue-dependency": "1s", "--concurrent": "16"}

DEFAULT_ENV = {
    "RUNTIME_NAMESPACE": RUNTIME_NAMESPACE,
    # No cloud SDK may look for a metadata server.
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}


def with_constants(values):
    """Returns a `program` in which constants, named by their full paths, are replaced, so that a long wait is short."""
    lines = [f"import {name.rpartition('.')[0]}; {name} = {value!r}" for name, value in values.items()]
    script = "\n".join([*lines, "import runpy; runpy.run_module('kustos', run_name='__main__')"])
    return [sys.executable, "-c", script, "controller"]


class Controller:
    """One controller process, which can be stopped and started again with the same flags, ports and log.

    `program` is a path or a command line. A variable that is None in `env` is unset.
    """

    def __init__(self, folder, kubeconfig, flags=(), env=None, program=None, default_flags=True):
        program = program or OTHER_PROGRAM or KUSTOS
        self.is_kustos = isinstance(program, list) and sys.executable in program
        self.folder = folder
        self.temp_folder = folder / "tmp"
        self.temp_folder.mkdir(parents=True)
        self.log_file = folder / "controller.log"
        self.log_file.touch()
        self.metrics_port, self.health_port = free_port(), free_port()
        defaults = {
            "--metrics-addr": f"127.0.0.1:{self.metrics_port}",
            "--health-addr": f"127.0.0.1:{self.health_port}",
        }
        if default_flags:
            defaults |= DEFAULT_FLAGS | ({} if self.is_kustos else UPSTREAM_FLAGS)
        given = {str(flag).partition("=")[0] for flag in flags}
        self.command = [
            *(program if isinstance(program, list) else [program]),
            *(f"{name}={value}" for name, value in defaults.items() if name not in given),
            *flags,
        ]
        env = {**os.environ, **DEFAULT_ENV, "KUBECONFIG": kubeconfig, "TMPDIR": self.temp_folder, **(env or {})}
        self._env = {name: str(value) for name, value in env.items() if value is not None}
        self._child = None
        self._log_start = 0

    def start(self, wait=True):
        assert self._child is None, "the controller is already started"
        self._child = Child("the controller", self.command, self.log_file, self._env)
        if wait:
            self._child.wait_until(lambda: self.probe("/readyz") == 200)
        return self

    def stop(self, grace=TIMEOUT):
        """SIGTERM. Returns the exit code."""
        child, self._child = self._child, None
        return child.stop(grace) if child else None

    def kill(self):
        """SIGKILL, to its workers too, as when a container dies."""
        return self.stop(grace=0)

    def restart(self):
        self.kill()
        return self.start()

    def wait_exit(self, timeout=TIMEOUT):
        """Waits for the controller to end by itself. Returns the exit code."""
        eventually(lambda: not self.running, timeout, "the controller to exit")
        return self.kill()

    def check(self):
        """Raises if the controller ended without being told to."""
        if self._child:
            self._child.check()

    @property
    def running(self):
        return self._child is not None and self._child.exit_code is None

    @property
    def pid(self):
        return self._child.pid

    def probe(self, path):
        """The HTTP status from the health port, or None if nothing answers."""
        try:
            return _get(self.health_port, path)[0]
        except (OSError, http.client.HTTPException):
            return None

    def metrics(self):
        return _get(self.metrics_port, "/metrics")[1]

    def forget_log(self):
        self._log_start = self.log_file.stat().st_size

    @property
    def log_text(self):
        """All that it has printed during this test."""
        return self.log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def logs(self, **fields):
        """The JSON lines of the log that have these fields."""
        records = (json.loads(line) for line in self.log_text.split("\n")[:-1] if line.startswith("{"))
        return [record for record in records if fields.items() <= record.items()]


def _get(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
