"""The time that `kustos preflight` takes for a whole cluster."""

import asyncio
import sys

from benchmarks.manifests import app, kustomization, text
from benchmarks.meter import measure


async def preflight(rig, size):
    """`kustos preflight -A` over Kustomizations of 4 objects and a source each, which the contender has applied."""
    names = [f"app-{number:05}" for number in range(size)]
    revisions = {name: rig.stage(name, {"app.yaml": text(app(name))})() for name in names}
    await rig.create([kustomization(name, name) for name in names])
    await rig.contender.start(rig)
    await rig.converge(revisions)
    await rig.quiet()
    command = [sys.executable, "-m", "kustos", "preflight", "-A", f"--kubeconfig={rig.plane.kubeconfig}"]
    async with measure(rig) as reading:
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    # These two would be the idle controller's.
    reading.controller_cpu = reading.peak_mib = 0
    reading.notes["result"] = report.splitlines()[-1]
    yield "preflight", reading
