"""An encrypted input gives its clear text, a refusal or a warning, however it is saved and whoever else reads it."""

import base64
import json

import pytest
import yaml

from kustos.api.errors import ReconcileError
from kustos.sops import Keyring
from tests.support.manifests import config_map, manifest, secret
from tests.support.rendering import rendered
from tests.support.sops import AgeKey, encrypt, encrypt_manifest

pytestmark = pytest.mark.programs

DISABLED = {"kustomize.toolkit.fluxcd.io/decrypt": "disabled"}
SAVED_AS = {
    "UTF-16 from PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF and a blank line": lambda text: (text + "\n").replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
}


@pytest.fixture(scope="module")
def key():
    return AgeKey.generate()


@pytest.fixture(scope="module")
def sealed(key):
    plain = {
        "a.env": ("PW=börage\n", "dotenv"),
        "a.yaml": ("pw: bö rage\n", "yaml"),
        "a.json": ('{"pw": "borage"}', "json"),
        "a.ini": ("[db]\npw = borage\n", "ini"),
        "a.bin": ("borage\r\n", "binary"),
        "patch.yaml": (json.dumps(secret("patched", {"pw": "borage"})), "yaml"),
    }
    return {name: encrypt(text, form, age=key.recipient).decode() for name, (text, form) in plain.items()}


@pytest.fixture
def render(key):
    def render(files, decrypts=True, **kustomization):
        files = files | ({"kustomization.yaml": json.dumps(kustomization)} if kustomization else {})
        if not decrypts:
            return rendered(files)
        return rendered(files, {"decryption": {"provider": "sops"}}, keys=Keyring(age=(key.identity,)))

    return render


def data_of(result, kind):
    [obj] = (each.decode() for each in result.objects if each.ref.kind == kind)
    return {
        name: base64.b64decode(value).decode() if kind == "Secret" else value for name, value in obj["data"].items()
    }


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_saved_otherwise_gives_the_result_of_a_clean_one(save, sealed, render):
    generator = {"name": "s", "envs": ["a.env"], "files": ["a.yaml", "a.json", "a.ini", "a.bin"]}
    # One in another format than its key's is decrypted after the build, so its hash would be of the ciphertext.
    converted = {"name": "t", "files": ["as.json=b"], "options": {"disableNameSuffixHash": True}}
    files = sealed | {"b": sealed["a.yaml"], "s.yaml": json.dumps(secret("patched", {}))}
    spec = {"resources": ["s.yaml"], "secretGenerator": [generator, converted], "patches": [{"path": "patch.yaml"}]}
    result = render({name: save(text) for name, text in files.items()}, **spec)
    assert result.digest == render(files, **spec).digest
    assert result.objects[1].decode()["data"]["PW"] == base64.b64encode("börage".encode()).decode()
    assert not result.warnings


def test_a_file_that_a_formatter_has_rewritten_is_decrypted(sealed, render):
    files = {
        "a.json": json.dumps(json.loads(sealed["a.json"]), separators=(",", ":")),
        "a.yaml": sealed["a.yaml"].replace("mac: ENC", 'mac: "ENC').replace("]\n    unenc", ']"\n    unenc'),
    }
    result = render(files, secretGenerator=[{"name": "s", "files": list(files)}])
    assert data_of(result, "Secret") == {"a.json": '{\n\t"pw": "borage"\n}\n', "a.yaml": "pw: bö rage\n"}


@pytest.mark.parametrize("encoding", ["utf-32", "utf-16-le"])
def test_an_encoding_that_cannot_be_read_is_named(encoding, sealed, render):
    with pytest.raises(ReconcileError, match=r"Secret/s-\w+ holds SOPS ciphertext in data\.a\.bin: .*save it as UTF-8"):
        render({"a.bin": sealed["a.bin"].encode(encoding)}, secretGenerator=[{"name": "s", "files": ["a.bin"]}])


def test_a_key_in_such_an_encoding_is_named_without_its_zero_bytes(sealed, render):
    with pytest.raises(ReconcileError, match="save it as UTF-8") as refusal:
        render({"a.env": sealed["a.env"].encode("utf-16-le")}, secretGenerator=[{"name": "s", "envs": ["a.env"]}])
    assert "\0" not in str(refusal.value)


def test_an_env_file_that_was_edited_by_hand(sealed, render):
    def edited(form):
        lines = (form.format(*line.split("=", 1)) for line in sealed["a.env"].splitlines())
        return render({"a.env": "\n".join(lines)}, secretGenerator=[{"name": "s", "envs": ["a.env"]}])

    assert data_of(edited("{}={}  "), "Secret") == {"PW": "börage"}
    with pytest.raises(ReconcileError, match=r"a\.env .*line 1: the encrypted value has been put in quotes"):
        edited('{}="{}"')


def test_an_env_file_that_was_encrypted_as_binary_is_named(sealed, render):
    with pytest.raises(ReconcileError, match=r"a\.bin is listed under envs, but was encrypted as binary"):
        render(sealed, secretGenerator=[{"name": "s", "envs": ["a.bin"]}])


@pytest.mark.parametrize("folders", ["aa", "ab", "ba"], ids=["one folder", "Secret first", "ConfigMap first"])
def test_every_use_of_a_decrypted_file_gets_its_clear_text(folders, sealed, render):
    layers = {}
    for folder, generator in zip(folders, ("secretGenerator", "configMapGenerator"), strict=True):
        layers.setdefault(f"{folder}/kustomization.yaml", {})[generator] = [{"name": "s", "envs": ["../a.env"]}]
    result = render({"a.env": sealed["a.env"]} | {path: json.dumps(layer) for path, layer in layers.items()})
    assert data_of(result, "Secret") == data_of(result, "ConfigMap") == {"PW": "börage"}
    assert not result.warnings
    assert result.masker.mask("börage") == "***"


def test_a_build_that_failed_on_ciphertext_is_repeated_with_the_clear_text(sealed, render):
    """Two encrypted env files have the keys of their metadata in common, which a generator refuses."""
    files = {"a.env": sealed["a.env"], "b.env": "sops_version=mine\n"}
    first = {"secretGenerator": [{"name": "s", "envs": ["../a.env"]}]}
    files["base/kustomization.yaml"] = json.dumps(first)
    result = render(files, resources=["base"], configMapGenerator=[{"name": "c", "envs": ["a.env", "b.env"]}])
    assert data_of(result, "ConfigMap") == {"PW": "börage", "sops_version": "mine"}


@pytest.mark.parametrize("source", ["envs", "files"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_without_decryption_a_generated_secret_is_refused(source, encoding, sealed, render):
    files, generator = {"a.env": sealed["a.env"].encode(encoding)}, {"name": "s", source: ["a.env"]}
    with pytest.raises(ReconcileError, match="is SOPS encrypted, configuring decryption is required"):
        render(files, decrypts=False, secretGenerator=[generator])
    assert not render(
        files, decrypts=False, secretGenerator=[generator | {"options": {"annotations": DISABLED}}]
    ).warnings


@pytest.mark.parametrize("source", ["envs", "files"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_ciphertext_in_a_config_map_is_applied_with_a_warning(source, encoding, sealed, render):
    result = render({"a.env": sealed["a.env"].encode(encoding)}, configMapGenerator=[{"name": "c", source: ["a.env"]}])
    [warning] = result.warnings
    assert warning.startswith(f"{result.objects[0].ref} holds SOPS ciphertext in ")


def test_ciphertext_that_a_replacement_copies_into_a_secret_is_refused(key, render):
    files = {
        "from.yaml": encrypt_manifest(secret("from", {"pw": "borage"}), age=key.recipient),
        "to.yaml": json.dumps(secret("to", {"url": "me:?"})),
    }
    target = {"select": {"name": "to"}, "fieldPaths": ["stringData.url"], "options": {"delimiter": ":", "index": 1}}
    replacement = {"source": {"name": "from", "fieldPath": "stringData.pw"}, "targets": [target]}
    with pytest.raises(ReconcileError, match=r"Secret/to holds SOPS ciphertext in stringData\.url: "):
        render(files, resources=list(files), replacements=[replacement])


@pytest.mark.parametrize(("lost", "problem"), [("sops", r"ciphertext in stringData\.pw"), ("mac", "has no mac")])
def test_a_secret_that_has_lost_its_metadata_is_refused(lost, problem, key, render):
    obj = yaml.safe_load(encrypt_manifest(secret("s", {"pw": "borage"}), age=key.recipient))
    del (obj if lost == "sops" else obj["sops"])[lost]
    with pytest.raises(ReconcileError, match=problem):
        render({"s.yaml": json.dumps(obj)})


@pytest.mark.parametrize("decrypts", [False, True])
def test_a_whole_encrypted_file_for_an_application_is_applied_with_a_warning(decrypts, sealed, render):
    result = render({"s.yaml": json.dumps(secret("s", {"a.yaml": sealed["a.yaml"]}))}, decrypts)
    assert data_of(result, "Secret") == {"a.yaml": sealed["a.yaml"]}
    assert "holds SOPS ciphertext in stringData.a.yaml" in result.warnings[0]


def test_an_encrypted_object_of_another_kind_is_warned_of_unless_its_operator_decrypts_it(key, render):
    objects = [config_map("c", {"a": "b"}), manifest("isindir.github.com/v1alpha3", "SopsSecret", "s", {"data": "b"})]
    files = {f"{obj['kind']}.yaml": encrypt_manifest(obj, age=key.recipient) for obj in objects}
    [warning] = (each for each in render(files, decrypts=False).warnings if "ciphertext" in each)
    assert warning.startswith("ConfigMap/c holds SOPS ciphertext in data.a: the Kustomization has no spec.decryption")
