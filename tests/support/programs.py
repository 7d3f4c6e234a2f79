"""Installs the programs that the tests run, at their pinned versions, and links them into a folder for PATH.

python -m tests.support.programs FOLDER
"""

import sys
from pathlib import Path

from kustos.sandbox.errors import SandboxError
from kustos.sandbox.programs import CONTROL_PLANE, KUBERNETES_VERSION, Package, ensure_package

PROGRAMS = CONTROL_PLANE | {
    "etcdctl": CONTROL_PLANE["etcd"],
    "kubectl": Package("kubernetes-client", KUBERNETES_VERSION),
    "kustomize": Package("kustomize", "5.8.1"),
    "sops": Package("go-sops", "3.13.1"),
    "age": Package("age", "1.3.1"),
    "age-keygen": Package("age", "1.3.1"),
    "vault": Package("vault", "2.0.1"),
    "helm": Package("kubernetes-helm", "4.2.0"),
}


def link_programs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, package in PROGRAMS.items():
        link, program = folder / name, ensure_package(package) / name
        if link.resolve() != program.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(program)


if __name__ == "__main__":
    try:
        link_programs(Path(sys.argv[1]))
    except SandboxError as error:
        sys.exit(f"Error: {error}")
