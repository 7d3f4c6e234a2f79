"""A controller's process, as one who does a workload."""

import re
import shutil
import tempfile
from pathlib import Path

from tests.support.controller import KUSTOS, Controller

CONCURRENT = 20
# As Flux's guide to vertical scaling has them.
FLAGS = (f"--concurrent={CONCURRENT}", "--requeue-dependency=5s", "--http-retry=9")


class Process:
    """kustos, or the program at `path`. Its temporary folder is in memory."""

    requests = 0

    def __init__(self, name, path=None):
        self.name, self._program = name, path or KUSTOS
        self.controllers = []
        self.scratch = None

    @property
    def pid(self):
        return self.controllers[0].pid if self.controllers else None

    async def start(self, rig, *flags, kubeconfig=None):
        self.scratch = self.scratch or Path(tempfile.mkdtemp(dir="/dev/shm"))
        folder = rig.folder / f"controller-{len(list(rig.folder.glob('controller-*')))}"
        env = {"TMPDIR": self.scratch}
        controller = Controller(
            folder, kubeconfig or rig.plane.controller_kubeconfig, [*FLAGS, *flags], env, self._program
        )
        self.controllers.append(controller.start(wait=False))

    async def expect(self, rig, revisions, changes):
        """A controller finds out by itself."""

    def check(self):
        for controller in self.controllers:
            controller.check()

    def metric(self, name, controller=0):
        """The sum over its labels."""
        page = self.controllers[controller].metrics()
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", page, re.MULTILINE)))

    def stop(self):
        while self.controllers:
            self.controllers.pop().kill()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)  # Orphaned workers are removing their own folders.
            self.scratch = None

    async def close(self):
        self.stop()
