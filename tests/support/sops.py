"""The real sops, age-keygen and gpg, for making encrypted files."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyrage
import yaml


def run(program, *arguments, data=b"", env=None):
    """Nothing of the user's environment, such as keys or cloud profiles, reaches the program."""
    path = shutil.which(program)
    assert path, f"{program} is not on PATH"
    clean = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run([path, *arguments], input=data, env=clean | (env or {}), capture_output=True, timeout=120)
    assert done.returncode == 0, f"{program} failed: {done.stderr.decode(errors='replace')}"
    return done.stdout


class AgeKey(NamedTuple):
    identity: str
    recipient: str

    @classmethod
    def generate(cls, *flags):
        identity = run("age-keygen", *flags)
        return cls(identity.decode(), run("age-keygen", "-y", data=identity).decode().strip())


def encrypt(plain, form="yaml", *, env=None, **rule):
    """`rule` is a creation rule of .sops.yaml, such as age=..., encrypted_regex=... or key_groups=[...]."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        json.dump({"creation_rules": [rule]}, config)
        config.flush()
        types = ("--input-type", form, "--output-type", form)
        data = plain.encode() if isinstance(plain, str) else plain
        return run("sops", "--config", config.name, "encrypt", *types, "/dev/stdin", data=data, env=env)


def encrypt_manifest(manifest, **rule):
    """An object, encrypted as Flux's guide has it."""
    return encrypt(json.dumps(manifest), encrypted_regex="^(data|stringData)$", **rule).decode()


def decrypt(data, key: AgeKey, source="yaml", target=None):
    types = ("--input-type", source, "--output-type", target or source)
    return run("sops", "decrypt", "--ignore-mac", *types, "/dev/stdin", data=data, env={"SOPS_AGE_KEY": key.identity})


class Gpg:
    def __init__(self, home):
        self.env = {"GNUPGHOME": str(home)}

    def __call__(self, *arguments, data=b"", passphrase=""):
        options = ("--batch", "--pinentry-mode=loopback", "--trust-model=always", "--passphrase", passphrase)
        return run("gpg", *options, *arguments, data=data, env=self.env)

    def generate(self, name, algorithm="cv25519", *options, expiry="never", passphrase=""):
        """A signing key with one encryption subkey. Returns its fingerprint."""
        user = f"{name}@example.com"
        self(*options, "--quick-gen-key", user, "ed25519", "sign", expiry, passphrase=passphrase)
        listing = self("--with-colons", "--list-keys", f"<{user}>").decode()
        fingerprint = next(line.split(":")[9] for line in listing.splitlines() if line.startswith("fpr"))
        self(*options, "--quick-add-key", fingerprint, algorithm, "encr", expiry, passphrase=passphrase)
        return fingerprint

    def export(self, *fingerprints, passphrase=""):
        return self("--armor", "--export-secret-keys", *fingerprints, passphrase=passphrase)


@contextmanager
def gpg_home():
    with tempfile.TemporaryDirectory(prefix="gpg") as home:  # short, since the agent's socket lives there
        Path(home, "gpg-agent.conf").write_text("s2k-count 65536\n")
        gpg = Gpg(home)
        try:
            yield gpg
        finally:
            run("gpgconf", "--kill", "gpg-agent", env=gpg.env)


def encrypt_for_service(manifest, service, wrap):
    """The encrypted object, with its data key handed over to a key service: `wrap(data key)` gives the entry."""
    key = AgeKey.generate()
    encrypted = yaml.safe_load(encrypt_manifest(manifest, age=key.recipient))
    armored = encrypted["sops"].pop("age")[0]["enc"]
    data_key = pyrage.decrypt(armored.encode(), [pyrage.x25519.Identity.from_str(key.identity.split()[-1])])
    encrypted["sops"][service] = [wrap(data_key) | {"created_at": "2026-01-01T00:00:00Z"}]
    return encrypted
