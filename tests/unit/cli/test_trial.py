"""The road to a swap, as far as it needs no cluster: the Deployment's review, the manifests, and the docs' recipes."""

import hashlib
import io
import re
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner

from kustos.cli.controller.deployment import flags_lost, manager_of, review
from kustos.cli.controller.manifests import manifests
from kustos.cli.controller.settings import interpret
from kustos.cli.main import group
from kustos.controller.comparison.downloads import ThroughApiServer
from kustos.kube.config import ClusterConfig, read_only
from kustos.kube.transport import Transport
from tests.support.archives import write_files
from tests.support.sops import run

GUIDE = Path(__file__).parents[3] / "docs/swap-it-in.md"


def upstream(*flags, image="ghcr.io/fluxcd/kustomize-controller:v1.9.4"):
    return manifests("flux-system", image, flags)[-1]


def install(*arguments):
    return CliRunner().invoke(group, ["install", *arguments])


def messages(reviewed, category):
    return [each.message for each in reviewed.findings if each.category == category]


def test_every_refused_flag_is_named_without_its_value_and_the_others_still_count():
    flags = [
        *("--old=hunter2", "--concurrent", "hunter2", "--feature-gates=Gone=true,ExternalArtifact=true"),
        *("--default-decryption-service-account=a", "--default-service-account", "$(TENANT)"),
    ]
    reviewed = review(upstream(*flags), {"TENANT": "tenant"})
    refusals = messages(reviewed, "difference")
    for refusal, name in zip(refusals, ("--old", "--concurrent", "Gone", "--default-decryption"), strict=True):
        assert name in refusal and "hunter2" not in refusal
    settings = interpret(reviewed.arguments, {}).settings
    assert (settings.default_service_account, settings.external_artifacts) == ("tenant", True)


def test_no_warning_quotes_a_variable():
    reviewed = review(upstream("--log-level=$(A)", "stray-$(A)", "--feature-gates=$(A)"), {"A": "hunter2"})
    assert len(messages(reviewed, "note")) > 2 and "hunter2" not in str(reviewed.findings)


@pytest.mark.parametrize(
    ("launcher", "is_known"),
    [
        ("kustomize-controller", True),
        ("/sbin/tini -- /usr/local/bin/kustomize-controller", True),
        ("/vault/vault-env kustomize-controller", False),
        ("/ko-app/kustomize-controller", False),
    ],
)
def test_flags_in_the_command_count(launcher, is_known):
    deployment = upstream()
    manager_of(deployment)["command"] = [*launcher.split(), "--no-remote-bases"]
    reviewed = review(deployment, {})
    assert interpret(reviewed.arguments, {}).settings.no_remote_bases
    assert bool(messages(reviewed, "unchecked")) != is_known


@pytest.mark.parametrize(
    ("theirs", "given", "lost"),
    [
        ("--concurrent=9 --no-remote-bases=false --feature-gates=CacheSecretsAndConfigMaps=true", "", ""),
        ("--no-remote-bases --events-addr=http://a", "", "--no-remote-bases --events-addr"),
        ("--no-remote-bases", "--no-remote-bases=false", ""),
        (
            "--feature-gates=ExternalArtifact=true",
            "--feature-gates=GroupChangeLog=true",
            "--feature-gates=ExternalArtifact",
        ),
    ],
)
def test_which_of_upstreams_flags_a_trial_must_be_given(theirs, given, lost):
    assert flags_lost(theirs.split(), given.split(), given.split(), notifies=True) == lost.split()


@pytest.mark.parametrize(
    ("tag", "flags", "category", "words", "expected"),
    [
        ("v1.8.5", [], "note", "a variable with no value", True),
        ("v1.8.5", ["--feature-gates=StrictPostBuildSubstitutions=true"], "note", "a variable with no value", False),
        ("v1.9.4@sha256:00", [], "note", "since", False),
        ("v1.6.1", [], "difference", "upgrade Flux first", True),
        ("v1.10.0", [], "unchecked", "newer than 1.9.4", True),
        ("latest", [], "note", "does not tell its version", True),
    ],
)
def test_what_a_version_implies(tag, flags, category, words, expected):
    reviewed = review(upstream(*flags, image=f"registry.test/kustomize-controller:{tag}"), {})
    assert any(words in each for each in messages(reviewed, category)) == expected


def test_a_shard_takes_its_key_alone_and_no_pod_of_upstreams():
    (shard,) = yaml.safe_load_all(install("--shard=trial", "--", "--watch-label-selector=!other").output)
    assert interpret(manager_of(shard)["args"], {}).settings.watch_selector == "sharding.fluxcd.io/key=trial"
    assert shard["spec"]["template"]["metadata"]["labels"]["app"] == shard["metadata"]["name"] == "kustos-trial"


@pytest.mark.parametrize("arguments", ["--shard=A", "--shard=", "--shard=a --shadow", "--no-monitoring"])
def test_bad_options(arguments):
    assert install(*arguments.split()).exit_code == 2


@pytest.mark.programs
def test_the_guides_patches_render(tmp_path):
    """The Flux Operator adds its patches to a kustomization that also sets the images, as this one does."""
    blocks = [yaml.safe_load(each) for each in re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.DOTALL)]
    patches = [patch for each in blocks for patch in each.get("spec", {}).get("kustomize", each).get("patches", ())]
    image = {"name": "fluxcd/kustomize-controller", "newName": "ghcr.io/fluxcd/kustomize-controller", "newTag": "v1"}
    files = {
        "kustomization.yaml": yaml.safe_dump({"resources": ["a.yaml"], "images": [image], "patches": patches}),
        "a.yaml": yaml.safe_dump(upstream(image="fluxcd/kustomize-controller:v1.9.4")),
    }
    manager = manager_of(yaml.safe_load(run("kustomize", "build", write_files(tmp_path, files))))
    assert manager["image"] == "registry.example.com/kustos:0.1.0"
    assert interpret(manager["args"], {}).settings.watch_selector == "!sharding.fluxcd.io/key"


async def test_an_artifact_behind_a_service_comes_through_the_api_server(monkeypatch):
    async def artifact(_):
        return web.Response(body=b"archive")

    monkeypatch.delenv("SOURCE_CONTROLLER_LOCALHOST", raising=False)
    app, into = web.Application(), io.BytesIO()
    app.router.add_get("/api/v1/namespaces/flux/services/source-controller:80/proxy/git/a.tar.gz", artifact)
    async with TestServer(app, host="127.0.0.1") as server:
        transport = Transport(read_only(ClusterConfig(str(server.make_url("")))))
        url = "http://source-controller.flux.svc.cluster.local./git/a.tar.gz"
        await ThroughApiServer(transport, retries=0).fetch(url, hashlib.sha256(b"archive").hexdigest(), into, print)
        await transport.close()
    assert into.read() == b"archive"
