"""The logins that `helm registry login`, `docker login` and `helm repo add` have saved for this user."""

import base64
import contextlib
import os
import sys
from pathlib import Path

import msgspec

Login = tuple[str, str]


def registry_login(host: str) -> Login | None:
    docker = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker") / "config.json"
    names = (host, f"https://{host}", *(["https://index.docker.io/v1/"] if host.endswith("docker.io") else []))
    for file in (_helm_file("HELM_REGISTRY_CONFIG", "registry/config.json"), docker):
        for name in names:
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                encoded = msgspec.json.decode(file.read_bytes())["auths"][name]["auth"]
                user, password = base64.b64decode(encoded).decode().split(":", 1)
                return user, password
    return None


def repository_login(url: str) -> Login | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        saved = msgspec.yaml.decode(_helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml").read_bytes())
        for each in saved["repositories"]:
            if each["url"].rstrip("/") == url.rstrip("/") and each["username"]:
                return str(each["username"]), str(each["password"])
    return None


def _helm_file(variable: str, name: str) -> Path:
    usual = Path.home() / ("Library/Preferences" if sys.platform == "darwin" else ".config")
    home = os.environ.get("HELM_CONFIG_HOME") or Path(os.environ.get("XDG_CONFIG_HOME") or usual) / "helm"
    return Path(os.environ.get(variable) or Path(home) / name)
