"""Whatever is done to a file or a key, only a SopsError comes out, and it quotes no secret."""

import base64
import os
import random
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from kustos.sops import Format, Keyring, Opener, SopsError, check_keyring
from kustos.sops.age import AgeKeys
from kustos.sops.pgp import PgpKeys
from kustos.sops.pgp.packets import dearmor
from kustos.yamlio import load_all
from tests.support.sops import AgeKey, encrypt, gpg_home, run

pytestmark = pytest.mark.programs

ROUNDS = int(os.environ.get("KUSTOS_TEST_FUZZ_ROUNDS", "300"))
PLAIN = {
    "yaml": "# top\na: hunter2 # by\nb:\n- 1.5\n# item\n- c: [true, 2001-01-01]\nd_unencrypted: |\n  x\n---\ne: 1\n",
    "json": '{"a": "hunter2", "b": [1, {"c": null}], "d_unencrypted": 1.5}',
    "dotenv": "#note\na=hunter2\nb_unencrypted=x\n",
    "ini": "; note\n[main]\na = hunter2\nb_unencrypted = x\n",
    "binary": "hunter2",
}
SPLINTERS = [
    *(bytes([char]) for char in b"\n\r\t\0\xff #:-=[]{},\"'`\\;|>?"),
    *(b"&a ", b"*a", b"!!binary ", b"!!float ", b"---\n", b'"""', b"\\ud800", b"null", b"1e999", b"9" * 5000, b"NaN"),
    *(b"sops", b"__list_0", b"__map_x", b"comment", b"bytes", b"time", b"[" * 2000, "\u2028".encode(), b"\xef\xbb\xbf"),
]


def damaged(rng, data, splinters=SPLINTERS):
    for _ in range(rng.randint(1, 3)):
        edges = [match.start() for match in re.finditer(rb"\W", data)] or [0]
        start = rng.choice(edges) if rng.random() < 0.7 else rng.randrange(len(data) + 1)
        other = rng.randrange(len(data) + 1)
        insert = rng.choice([rng.choice(splinters), rng.choice(splinters), b"", data[other : other + 40]])
        data = data[:start] + insert + data[start + rng.choice([0, 1, 1, len(insert), 30]) :]
    return data


@pytest.fixture(scope="module")
def key():
    return AgeKey.generate()


@pytest.fixture
def opener(key):
    return Opener(Keyring(age=(key.identity,)))


@pytest.mark.parametrize("form", PLAIN)
def test_damaged_files(form, key, opener):
    rng, refusals = random.Random(form), []
    encrypted = encrypt(PLAIN[form], form, key_groups=[{"age": [key.recipient]}] * 2)
    for _ in range(ROUNDS):
        try:
            opener.open_file(damaged(rng, encrypted), Format[form.upper()], rng.choice([None, *Format]))
        except SopsError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < ROUNDS
    assert not any("hunter2" in refusal for refusal in refusals)


def armored(label, data):
    return f"-----BEGIN {label}-----\n{base64.encodebytes(data).decode()}-----END {label}-----\n"


def assert_right_or_refused(rng, secret_key, message, unwrap, expected):
    assert unwrap(secret_key, message) == expected
    every_byte = [bytes([value]) for value in range(256)]
    for _ in range(ROUNDS):
        in_key = rng.random() < 0.5
        pair = (
            (damaged(rng, secret_key, every_byte), message)
            if in_key
            else (secret_key, damaged(rng, message, every_byte))
        )
        with suppress(SopsError):
            assert unwrap(*pair) == expected


@pytest.mark.parametrize("algorithm", ["cv25519", "rsa1024", "nistp256", "elg1024"])
def test_damaged_pgp_packets(algorithm):
    with gpg_home() as gpg:
        fingerprint = gpg.generate("fuzz", algorithm)
        secret_key, message = (
            dearmor(gpg.export(fingerprint)),
            gpg("--recipient", fingerprint, "--encrypt", data=b"key"),
        )

    def unwrap(secret_key, message):
        return PgpKeys([secret_key]).unwrap(armored("PGP MESSAGE", message))

    assert_right_or_refused(random.Random(algorithm), secret_key, message, unwrap, b"key")


@pytest.mark.parametrize("flags", [(), ("-pq",)])
def test_damaged_age_messages(flags):
    key = AgeKey.generate(*flags)
    message = run("age", "--recipient", key.recipient, data=b"key")

    def unwrap(identity, message):
        return AgeKeys(Keyring(age=(identity.decode(errors="replace"),))).unwrap(
            armored("AGE ENCRYPTED FILE", message), ""
        )

    assert_right_or_refused(random.Random(0), key.identity.split()[-1].encode(), message, unwrap, b"key")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda obj: obj.update(b=obj["a"]), "the value of 'b' fails authentication"),
        (lambda obj: obj.update(b="added later"), "the value of 'b' does not match sops' data format"),
        (lambda obj: obj.update(b=[7]), "the value of 'b' does not match sops' data format"),
        (lambda obj: obj.update(a=obj["a"].replace("type:str", "type:int")), "'a' is damaged: it is not of type 'int'"),
        (lambda obj: obj["sops"]["age"][0].update(enc="x"), "tried age age1.*: the encrypted data key is damaged"),
        (lambda obj: obj["sops"].update(age=[]), "names no key"),
        (lambda obj: obj["sops"].update(age="x"), r"invalid sops metadata in sops\.age"),
        (lambda obj: obj["sops"].update(encrypted_regex="a"), "only one of encrypted_regex and unencrypted_suffix"),
        (lambda obj: obj["sops"].update(encrypted_regex="(", unencrypted_suffix=""), "not a regular expression"),
    ],
)
def test_the_cause_is_named(change, problem, key, opener):
    [obj] = load_all(encrypt("a: hunter2\n", age=key.recipient), "file")
    change(obj)
    with pytest.raises(SopsError, match=problem) as raised:
        opener.open_object(obj)
    assert not re.search("hunter2|added later", str(raised.value))


def test_aliases_cannot_blow_a_file_up(opener):
    levels = "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n}, ' * 10}]\n" for n in range(12))
    with pytest.raises(SopsError, match="aliases expand to too much"):
        opener.open_file(f"l0: &l0 x\n{levels}sops: {{mac: x}}\n".encode(), Format.YAML)


@pytest.mark.parametrize(
    ("keyring", "problem"),
    [
        (Keyring(age=("# note\nAGE-SECRET-KEY-1HUNTER2",)), "line 2: not an age identity"),
        (Keyring(age=("AGE-SECRET-KEY-PQ-1" + "Q" * 58,)), "line 1: not an age identity"),
        (Keyring(age=("AGE-PLUGIN-YUBIKEY-1HUNTER2",)), "line 1: not an age identity"),
        (Keyring(pgp=(b"HUNTER2",)), "not an OpenPGP key"),
    ],
)
def test_bad_keys(keyring, problem):
    with pytest.raises(SopsError, match=f"^{problem}$"):
        check_keyring(keyring)
    assert "HUNTER2" not in repr(keyring)


def test_no_crypto_library_loads_until_it_is_needed():
    script = "import sys, kustos.sops; print(sorted({'cryptography', 'pyrage', 're2'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
