"""Programs that the operator has installed to supply age identities: key commands and age plugins."""

import os
import shlex
import subprocess

import pyrage

from kustos.sops.errors import SopsError

_COMMAND_SECONDS = 30


def run_key_command(command: str, recipient: str) -> str:
    """Returns the identities that a command such as SOPS_AGE_KEY_CMD prints. No error quotes it or its output."""
    try:
        done = subprocess.run(
            shlex.split(command),
            env=os.environ | {"SOPS_AGE_RECIPIENT": recipient},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SopsError(f"it did not finish in {_COMMAND_SECONDS}s") from None
    except (OSError, ValueError) as error:
        raise SopsError(f"it cannot be started: {getattr(error, 'strerror', error)}") from None
    if done.returncode:
        raise SopsError(f"it exited with {done.returncode}")
    return done.stdout.decode(errors="replace")


def open_with_plugin(identity: "pyrage.plugin.Identity", message: bytes) -> bytes:
    """Decrypts an age message with the `age-plugin-NAME` program on PATH that the identity names."""
    program = f"age-plugin-{identity.plugin()}"
    try:
        plugin = pyrage.plugin.IdentityPluginV1(identity.plugin(), [identity], _Unattended())
    except (pyrage.DecryptError, pyrage.IdentityError):
        raise SopsError(f"{program} is not on the controller's PATH") from None
    try:
        return bytes(pyrage.decrypt(message, [plugin]))
    except (pyrage.DecryptError, OSError):  # its own words may quote the identity
        raise SopsError(f"{program} did not open the data key") from None


class _Unattended:
    """Declines whatever a plugin asks of a person."""

    def display_message(self, message: str) -> None:
        pass

    def confirm(self, message: str, yes_string: str, no_string: str | None) -> None:
        pass

    def request_public_string(self, description: str) -> None:
        pass

    def request_passphrase(self, description: str) -> None:
        pass
