"""Installs the programs that the tests run, at their pinned versions, and links them into a folder for PATH.

python -m tests.support.programs FOLDER

KUSTOS_TEST_KUBERNETES names another version of the control plane, such as 1.33.4.
"""

import os
import shutil
import sys
from pathlib import Path

from kustos.localcluster.errors import LocalClusterError
from kustos.localcluster.programs import CONTROL_PLANE, HELM, KUBERNETES_VERSION, Package, ensure_package

KUBERNETES = Package("kubernetes-server", os.environ.get("KUSTOS_TEST_KUBERNETES") or KUBERNETES_VERSION)

PROGRAMS = CONTROL_PLANE | {
    "kube-apiserver": KUBERNETES,
    "kube-controller-manager": KUBERNETES,
    "etcdctl": CONTROL_PLANE["etcd"],
    "kubectl": Package("kubernetes-client", KUBERNETES_VERSION),
    "kustomize": Package("kustomize", "5.8.1"),
    "sops": Package("go-sops", "3.13.1"),
    "age": Package("age", "1.3.1"),
    "age-keygen": Package("age", "1.3.1"),
    "vault": Package("vault", "2.0.1"),
    "prometheus": Package("prometheus", "2.34.0"),
    "helm": HELM,
}


# Any version will do, so the system's own is used where there is one.
FALLBACKS = {
    "git": Package("git", "2.56.0"),
    **dict.fromkeys(("gpg", "gpgconf"), Package("gnupg", "2.5.18")),
    **dict.fromkeys(("ssh", "ssh-keygen", "sshd"), Package("openssh", "10.5p1")),
}


def link_programs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    ensure_package(CONTROL_PLANE["kube-apiserver"])  # `kustos check` takes no other version.
    path = f"{os.environ['PATH']}:/usr/sbin"
    missing = {name: package for name, package in FALLBACKS.items() if not shutil.which(name, path=path)}
    for name, package in (PROGRAMS | missing).items():
        link, program = folder / name, ensure_package(package) / name
        if link.resolve() != program.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(program)


if __name__ == "__main__":
    try:
        link_programs(Path(sys.argv[1]))
    except LocalClusterError as error:
        sys.exit(f"Error: {error}")
