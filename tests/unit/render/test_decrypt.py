import base64
import copy

import pytest

from kustos.api.errors import BuildFailed, ReconcileError
from kustos.render.ciphertext import check_ciphertext
from kustos.render.decrypt import MAX_ENCRYPTED_FILE_BYTES, Decryptor
from kustos.sops import Keyring
from kustos.tree import FileTree
from kustos.yamlio import load_all
from tests.support.manifests import manifest, secret
from tests.support.sops import AgeKey, encrypt, encrypt_for_service, encrypt_manifest

pytestmark = pytest.mark.programs

DISABLED = {"kustomize.toolkit.fluxcd.io/decrypt": "Disabled"}


@pytest.fixture(scope="module")
def key():
    return AgeKey.generate()


@pytest.fixture
def decryptor(key):
    return Decryptor(Keyring(age=(key.identity,)))


def sealed(obj, **rule):
    return load_all(encrypt_manifest(obj, **rule), "file")[0]


def secret_holding(name, data):
    return manifest("v1", "Secret", "db", {"data": {name: base64.b64encode(data).decode(), "bad": "not base64!"}})


@pytest.mark.parametrize(
    ("path", "role", "form", "plain"),
    [
        ("settings", "env", "dotenv", b"A=b\n"),
        ("settings.yaml", "env", "yaml", b"a: b\n"),
        ("db.ini", "file", "ini", b"[s]\na = b\n"),
        ("db.enc", "file:db.yaml", "yaml", b"a: b\n"),
        ("db.yaml", "file:db", "binary", b"\xff\x00"),
        ("auth.enc", "file:.dockerconfigjson", "json", b'{\n\t"auths": "b"\n}\n'),
        ("patch.yml", "patch", "yaml", b"a: b\n"),
    ],
)
def test_name_decides_the_format_of_an_input(path, role, form, plain, key, decryptor):
    assert decryptor.read_input(path, encrypt(plain, form, age=key.recipient), role) == plain
    assert decryptor.read_input(f"plain/{path}", plain, role) == plain


def test_only_encrypted_inputs_are_limited_in_size(decryptor):
    large = b"x" * MAX_ENCRYPTED_FILE_BYTES
    assert decryptor.read_input("a.env", large + b"x", "env") == large + b"x"
    with pytest.raises(BuildFailed, match=r"a\.env.*exceeds the limit"):
        decryptor.read_input("a.env", large + b"sops_mac=ENC[", "env")


def test_object_is_copied_and_its_values_are_remembered(key, decryptor):
    plain = manifest("v1", "Secret", "db", {"data": {"a": "aHVudGVyMg=="}, "stringData": {"pin": 4711}})
    encrypted = sealed(plain, age=key.recipient)
    before = copy.deepcopy(encrypted)
    assert decryptor.resource(encrypted) == plain
    assert encrypted == before
    assert decryptor.plaintexts == {"aHVudGVyMg==", "hunter2", "4711"}


def test_key_of_a_secret_decides_the_format_of_its_value(key, decryptor):
    encrypted = encrypt("a: b\n", age=key.recipient)
    assert decryptor.resource(secret_holding("x.env", encrypted)) == secret_holding("x.env", b"a=b\n")
    with pytest.raises(BuildFailed, match="'Secret/db': Secret field 'x': no binary data found"):
        decryptor.resource(secret_holding("x", encrypted))


def test_opt_out(key, decryptor):
    encrypted = sealed(secret("db", {"a": "b"}, annotations=DISABLED), age=key.recipient)
    assert decryptor.resource(encrypted) is encrypted
    assert check_ciphertext(encrypted, decrypts=False) is None
    del encrypted["metadata"]["annotations"]
    with pytest.raises(ReconcileError, match="Secret/db is SOPS encrypted, configuring decryption is required"):
        check_ciphertext(encrypted, decrypts=False)


def test_error_finds_the_file_of_an_object(key, tmp_path):
    inner = encrypt("a: b\n", age=key.recipient)
    files = {name: encrypt_manifest(secret(name, {"a": "b"}), age=key.recipient).encode() for name in ("one", "two")}
    tree = FileTree(tmp_path)
    for name, data in (files | {"inner": inner}).items():
        (tmp_path / name).write_bytes(data)
    for name in (*files, "inner"):
        tree.read(name)
    decryptor = Decryptor(Keyring(), None, tree)
    with pytest.raises(BuildFailed, match=f"'Secret/two' in two: .* tried age {key.recipient}: no age identity"):
        decryptor.resource(load_all(files["two"], "two")[0])
    with pytest.raises(BuildFailed, match="'Secret/db' in inner: "):
        decryptor.resource(secret_holding("x.yaml", inner))


def test_services_are_asked_last_and_once_each(key):
    data_keys, asked = [], []
    encrypted = encrypt_for_service(
        secret("db", {"a": "b"}), "gcp_kms", lambda found: data_keys.append(found) or {"resource_id": "up"}
    )
    encrypted["sops"]["kms"] = [{"arn": "down"}]

    def unwrap(wrapped):
        asked.append(wrapped.recipient)
        if wrapped.recipient == "down":
            raise TimeoutError
        return data_keys[0]

    decryptor = Decryptor(Keyring(age=(key.identity,)), unwrap)
    offline = sealed(secret("db", {"a": "b"}), age=key.recipient)
    offline["sops"]["kms"] = [{"arn": "down"}]
    assert decryptor.resource(offline)["stringData"] == {"a": "b"}
    assert not asked
    assert decryptor.resource(encrypted) == decryptor.resource(encrypted) == secret("db", {"a": "b"})
    assert asked == ["down", "up"]
