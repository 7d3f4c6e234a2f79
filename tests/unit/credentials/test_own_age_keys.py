"""Where the controller finds age identities of its own, and the programs that can supply them."""

import os
import shlex
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from kustos.credentials.own_age_keys import own_age_keys
from kustos.sops import Format, Keyring, Opener, SopsError
from tests.support.manifests import secret
from tests.support.rendering import rendered
from tests.support.sops import AgeKey, encrypt, encrypt_manifest

pytestmark = pytest.mark.programs

PLAIN = b"password: hunter2\n"
PLUGIN_RECIPIENT, PLUGIN_IDENTITY = "age1echo1qqq7ajqt", "AGE-PLUGIN-ECHO-1QQPU5UEQ"
# It speaks age's plugin protocol, and "wraps" a file key by leaving it as it is.
PLUGIN = f"""#!{sys.executable}
import sys
lines = list(iter(input, "-> done"))
wraps = "recipient" in sys.argv[1]
heading = "-> wrap-file-key" if wraps else "-> recipient-stanza 0 echo"
file_key = lines[lines.index(heading) + 1]
print("-> recipient-stanza 0 echo" if wraps else "-> file-key 0", file_key, sep="\\n", flush=True)
list(iter(input, "-> ok"))
print("-> done\\n", flush=True)
"""


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("SOPS_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture(scope="module")
def key():
    return AgeKey.generate()


@pytest.fixture(scope="module")
def encrypted(key):
    return encrypt(PLAIN, age=key.recipient)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


def decrypt(encrypted):
    return Opener(own_age_keys()).open_file(encrypted, Format.YAML)


@pytest.mark.parametrize(
    ("path", "variables"),
    [
        (".config/sops/age/keys.txt", {}),
        ("other/sops/age/keys.txt", {"XDG_CONFIG_HOME": "other"}),
        ("key", {"SOPS_AGE_KEY_FILE": "key"}),
    ],
)
def test_key_files(path, variables, home, key, encrypted, monkeypatch):
    write(home / path, "\ufeff" + key.identity.replace("\n", "\r\n"))
    for name, value in variables.items():
        monkeypatch.setenv(name, str(home / value))
    assert decrypt(encrypted) == PLAIN


def test_variable_with_several_keys_on_a_line(key, encrypted, monkeypatch):
    monkeypatch.setenv("SOPS_AGE_KEY", f"{AgeKey.generate().identity.strip()} {key.identity.split()[-1]}")
    assert decrypt(encrypted) == PLAIN


def test_default_ssh_key(home):
    key = ed25519.Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    forms = (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    write(home / ".ssh/id_ed25519", key.private_bytes(*forms).decode())
    assert decrypt(encrypt(PLAIN, age=public.decode())) == PLAIN


def test_bad_place_is_named_and_spoils_no_other(home, key, encrypted, monkeypatch):
    monkeypatch.setenv("SOPS_AGE_KEY", "hunter2")
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(home / "absent"))
    with pytest.raises(SopsError, match=r"_FILE: No such file or directory; SOPS_AGE_KEY: line 1: not an age identity"):
        decrypt(encrypted)
    write(home / ".config/sops/age/keys.txt", key.identity)
    assert decrypt(encrypted) == PLAIN


def test_key_command_runs_once_for_a_recipient_and_only_where_needed(home, key, monkeypatch):
    write(home / key.recipient, key.identity)
    script = 'cd; echo run >> log; cat "$SOPS_AGE_RECIPIENT"'
    monkeypatch.setenv("SOPS_AGE_KEY_CMD", shlex.join(["sh", "-c", script]))
    files = {f"{name}.yaml": encrypt_manifest(secret(name, {"a": "b"}), age=key.recipient) for name in "xy"}
    by_command = rendered(files, keys=own_age_keys())
    monkeypatch.setenv("SOPS_AGE_KEY", key.identity)
    direct = rendered(files, keys=own_age_keys())
    assert by_command.digest == direct.digest
    assert (by_command.ran_programs, direct.ran_programs) == (True, False)
    assert (home / "log").read_text() == "run\n"


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("false hunter2", "it exited with 1"),
        ("/absent/hunter2", "it cannot be started: No such file or directory"),
        ("echo 'hunter2", "it cannot be started: No closing quotation"),
        ("echo hunter2", "line 1: not an age identity"),
    ],
)
def test_key_command_that_fails_is_not_quoted(command, problem, encrypted, monkeypatch):
    monkeypatch.setenv("SOPS_AGE_KEY_CMD", command)
    with pytest.raises(SopsError, match=rf"recipients \(SOPS_AGE_KEY_CMD: {problem}\)$"):
        decrypt(encrypted)


def test_plugin(home, key, encrypted, monkeypatch):
    write(home / "bin/age-plugin-echo", PLUGIN)
    (home / "bin/age-plugin-echo").chmod(0o755)
    path = f"{home / 'bin'}:{os.environ['PATH']}"
    for_plugin = encrypt(PLAIN, age=PLUGIN_RECIPIENT, env={"PATH": path})
    keys = Keyring(age=(f"{PLUGIN_IDENTITY}\n{key.identity}",))
    assert Opener(keys).open_file(encrypted, Format.YAML) == PLAIN
    with pytest.raises(SopsError, match="age-plugin-echo is not on the controller's PATH"):
        Opener(keys).open_file(for_plugin, Format.YAML)
    monkeypatch.setenv("PATH", path)
    assert Opener(keys).open_file(for_plugin, Format.YAML) == PLAIN
