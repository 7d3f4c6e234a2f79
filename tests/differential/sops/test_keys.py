"""Keys made by the real age-keygen and gpg, on files encrypted by the real sops."""

import itertools

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from kustos.sops import Format, Keyring, Opener, SopsError
from kustos.sops.pgp import PgpKeys
from tests.support.sops import AgeKey, encrypt, gpg_home

PLAIN = b"password: hunter2\n"
DATA_KEY = bytes(range(32))


def decrypt(encrypted, form=Format.YAML, **keys):
    return Opener(Keyring(**keys)).open_file(encrypted, form)


@pytest.fixture(scope="module")
def gpg():
    with gpg_home() as gpg:
        yield gpg


@pytest.fixture(scope="module")
def fingerprint(gpg):
    """Its preferences leave OCB out, so that every version of gpg writes the older form for it."""
    return gpg.generate("usual", "cv25519", "--default-preference-list=AES256 SHA256 ZLIB")


@pytest.mark.parametrize("flags", [(), ("-pq",)], ids=["classic", "post-quantum"])
def test_age_identity_among_others(flags):
    key, others = AgeKey.generate(*flags), AgeKey.generate().identity + AgeKey.generate("-pq").identity
    encrypted = encrypt(PLAIN, age=f"{AgeKey.generate(*flags).recipient},{key.recipient}")
    assert decrypt(encrypted, age=(others, others + key.identity)) == PLAIN
    with pytest.raises(SopsError, match=f"; age {key.recipient[:50]}.*: no identity matched") as raised:
        decrypt(encrypted, age=(others,))
    assert len(str(raised.value)) < 400


def test_ssh_key_as_age_identity():
    key = ed25519.Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    assert decrypt(encrypt(PLAIN, age=public.decode()), age=(private.decode(),)) == PLAIN


@pytest.mark.parametrize("algorithm", ["cv25519", "rsa2048", "nistp256", "nistp521", "brainpoolP384r1", "elg1024"])
def test_pgp_algorithms(algorithm, gpg):
    fingerprint = gpg.generate(algorithm.lower(), algorithm)
    assert decrypt(encrypt(PLAIN, pgp=fingerprint, env=gpg.env), pgp=(gpg.export(fingerprint),)) == PLAIN


@pytest.mark.parametrize(
    "options",
    [
        ("--cipher-algo=AES128", "--compress-algo=zip"),
        ("--rfc4880", "--cipher-algo=CAMELLIA256", "--compress-algo=bzip2"),
        ("--cipher-algo=AES192", "--compress-algo=none", "--throw-keyids"),
        ("--sign", "--local-user=usual@example.com"),
    ],
    ids=" ".join,
)
def test_pgp_message_options(options, gpg, fingerprint):
    message = gpg("--armor", *options, "--recipient", fingerprint, "--encrypt", data=DATA_KEY)
    assert PgpKeys([gpg.export(fingerprint)]).unwrap(message.decode()) == DATA_KEY


def test_expired_pgp_key_still_decrypts(gpg):
    fingerprint = gpg.generate("expired", "cv25519", "--faked-system-time=20200101T000000!", expiry="1d")
    message = gpg(
        "--faked-system-time=20200101T010000", "--armor", "--recipient", fingerprint, "--encrypt", data=DATA_KEY
    )
    assert PgpKeys([gpg.export(fingerprint)]).unwrap(message.decode()) == DATA_KEY


def test_every_subkey_and_every_form_of_export(gpg, fingerprint):
    rotated = gpg.generate("rotated", "cv25519", "--faked-system-time=20200101T000000!")
    before = encrypt(PLAIN, pgp=rotated, env=gpg.env)
    gpg("--quick-add-key", rotated, "nistp256", "encr", "never")
    after = encrypt(PLAIN, pgp=rotated, env=gpg.env)
    exports = [
        gpg.export(fingerprint, rotated),
        gpg("--armor", "--export", rotated) + gpg.export(rotated).replace(b"\n", b"\r\n"),
        gpg("--export-secret-subkeys", rotated),
    ]
    for encrypted, export in itertools.product((before, after), exports):
        assert decrypt(encrypted, pgp=(export,)) == PLAIN


def test_pgp_keys_that_cannot_work_say_why(gpg, fingerprint):
    locked = gpg.generate("locked", passphrase="open sesame")
    encrypted = encrypt(PLAIN, pgp=locked, env=gpg.env)
    for export, problem in [
        (gpg.export(locked, passphrase="open sesame"), "the secret key is protected by a passphrase"),
        (gpg("--armor", "--export", locked), "no OpenPGP secret key is configured"),
        (gpg.export(fingerprint), "no secret key matched"),
    ]:
        with pytest.raises(SopsError, match=f"tried pgp {locked}: {problem}"):
            decrypt(encrypted, pgp=(export,))


@pytest.mark.parametrize("threshold", [2, 3])
@pytest.mark.parametrize(("form", "plain"), [("yaml", PLAIN), ("dotenv", b"a=b\n"), ("ini", b"[s]\na = b\n")])
def test_key_groups(form, plain, threshold, gpg, fingerprint):
    first, second = AgeKey.generate(), AgeKey.generate("-pq")
    groups = [{"age": [first.recipient]}, {"pgp": [fingerprint]}, {"age": [second.recipient]}]
    encrypted = encrypt(plain, form, key_groups=groups, shamir_threshold=threshold, env=gpg.env)
    export = gpg.export(fingerprint)
    for held in itertools.product((0, 1), repeat=3):
        keys = {"age": (first.identity,) * held[0] + (second.identity,) * held[2], "pgp": (export,) * held[1]}
        if sum(held) >= threshold:
            assert decrypt(encrypted, Format[form.upper()], **keys) == plain
        else:
            with pytest.raises(SopsError, match=rf"\({sum(held)} of the {threshold} key groups needed\)"):
                decrypt(encrypted, Format[form.upper()], **keys)
