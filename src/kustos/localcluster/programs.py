"""Finds the control plane's programs on PATH, or installs them from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kustos.localcluster.errors import LocalClusterError

KUBERNETES_VERSION = "1.34.3"


class Package(NamedTuple):
    name: str
    version: str


CONTROL_PLANE = {
    "etcd": Package("etcd", "3.4.16"),
    "kube-apiserver": Package("kubernetes-server", KUBERNETES_VERSION),
    "kube-controller-manager": Package("kubernetes-server", KUBERNETES_VERSION),
}
HELM = Package("kubernetes-helm", "4.2.0")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "kustos"


def ensure_programs(programs: Mapping[str, Package] = CONTROL_PLANE) -> dict[str, Path]:
    """Returns where each program is: on PATH, or else in its package, which is installed on first use."""
    return {
        name: Path(found).absolute() if (found := shutil.which(name)) else ensure_package(package) / name
        for name, package in programs.items()
    }


def ensure_api_server() -> Path:
    """Returns a kube-apiserver of the pinned minor version. One on PATH is passed over if it is of another."""
    name, minor = "kube-apiserver", KUBERNETES_VERSION.rpartition(".")[0]
    if found := shutil.which(name):
        version = subprocess.run([found, "--version"], capture_output=True, text=True, check=False).stdout
        if f" v{minor}." in version:
            return Path(found).absolute()
    return ensure_package(CONTROL_PLANE[name]) / name


def ensure_package(package: Package) -> Path:
    """Returns the folder that holds the package's programs."""
    cache = cache_folder()
    prefix = cache / "programs" / f"{package.name}-{package.version}"
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (cache / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
                    print(f"Installing {package.name} {package.version} from conda-forge into {cache}", file=sys.stderr)
                    asyncio.run(_install(package, prefix, cache))
                    complete.touch()
        except Exception as error:  # rattler's errors share no base class
            raise LocalClusterError(
                f"cannot install {package.name} {package.version} from conda-forge into {cache}: "
                f"{' '.join(str(error).split())}. Check the network and that folder, or put "
                f"{'helm' if package == HELM else ', '.join(CONTROL_PLANE)} on PATH"
            ) from error
    return prefix / "bin"


async def _install(package: Package, prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"{package.name}=={package.version}"],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)
