import json
import shutil

import pytest

from kustos.charts.versions import matching
from kustos.localcluster.process import free_port
from tests.support.archives import write_files
from tests.support.charts import ChartRepository, TokenService, chart_files, helm, helm_release, oci_registry, values_in
from tests.support.offline import diffed, notes, rendered, source

pytestmark = pytest.mark.programs

VERSIONS = ("1.0.0", "1.1.0", "2.0.0-rc.1")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    with ChartRepository(tmp_path_factory.mktemp("repository")) as server:
        server.add(*(chart_files(each, {"large.yaml": "replicas: 9"}) for each in VERSIONS))
        yield server


@pytest.fixture(scope="module")
def registry(tmp_path_factory, repository):
    if not shutil.which("docker-registry"):
        pytest.skip("it needs Debian's package docker-registry")
    with oci_registry(tmp_path_factory.mktemp("registry")) as address:
        for version in VERSIONS:
            helm("push", repository.folder / f"shop-{version}.tgz", f"oci://{address}/charts", "--plain-http")
        yield f"oci://{address}/charts"


def charts_of(tmp_path, files):
    result = rendered(tmp_path, {f"cluster/{name}.yaml": text for name, text in files.items()}, "--helm-releases")
    deployments = (each["metadata"] for each in result.objects.values() if each["kind"] == "Deployment")
    return {each["name"]: each["labels"]["chart"] for each in deployments}, result


def test_a_repository_is_asked_once_and_its_charts_are_cached_by_digest(tmp_path, repository, own_folders):
    files = {
        "source": source("HelmRepository", "charts", url=repository.url),
        "a": helm_release("any"),
        "b": helm_release("range", chart={"version": "~1.0"}),
        "c": helm_release("next", chart={"version": ">=1.0.0-0", "valuesFiles": ["values.yaml", "large.yaml"]}),
        "d": helm_release("named", chartRef={"kind": "HelmChart", "name": "shop"}),
        "e": source("HelmChart", "shop", chart="shop", sourceRef={"kind": "HelmRepository", "name": "charts"}),
    }
    repository.requests.clear()
    found, result = charts_of(tmp_path, files)
    assert found == {"any": "1.1.0", "range": "1.0.0", "next": "2.0.0-rc.1_1", "named": "1.1.0"}
    assert (values_in(result.objects["ConfigMap/next"]), len(repository.requests)) == ({"replicas": 9}, 4)
    next((own_folders / "kustos/charts").iterdir()).write_bytes(b"damaged")
    repository.requests.clear()
    assert (charts_of(tmp_path, files)[0], len(repository.requests)) == (found, 2)


def test_what_cannot_be_fetched_is_unchecked_and_no_error(tmp_path, repository):
    files = {
        "source": source("HelmRepository", "charts", url=repository.url),
        "down": source("HelmRepository", "down", url=f"http://me:hunter22@127.0.0.1:{free_port()}"),
        "a": helm_release("a", chart={"version": "7.x"}),
        "b": helm_release("b", source="down"),
        "c": helm_release("c", source="absent"),
        "d": helm_release("d", kind="GitRepository", source="elsewhere"),
    }
    found, result = charts_of(tmp_path, files)
    assert (found, result.exit_code, result.stderr.count("unchecked")) == ({}, 0, 4)
    for reason in ("'7.x'; the newest is 1.1.0", "refused", "is not in the repository", "GitRepository/elsewhere="):
        assert reason in result.stderr
    assert "hunter22" not in result.stderr


def test_a_login_of_helm_is_used(tmp_path, repository, own_folders, monkeypatch):
    monkeypatch.setattr(repository, "login", "me:hunter22")
    files = {"source": source("HelmRepository", "charts", url=repository.url), "a": helm_release()}
    assert "HTTP 401; log in" in charts_of(tmp_path, files)[1].stderr
    helm("repo", "add", "charts", repository.url, "--username=me", "--password=hunter22")
    assert charts_of(tmp_path, files)[0] == {"shop": "1.1.0"}


def test_a_download_follows_a_redirect(tmp_path, repository, monkeypatch):
    with ChartRepository(repository.folder) as mirror:
        monkeypatch.setattr(repository, "redirect_to", mirror.url)
        files = {"source": source("HelmRepository", "charts", url=repository.url), "a": helm_release()}
        assert (charts_of(tmp_path, files)[0], mirror.requests) == ({"shop": "1.1.0"}, ["/shop-1.1.0.tgz"])


@pytest.mark.usefixtures("registry")
def test_a_registry_that_wants_a_token_gets_one_with_the_saved_login(tmp_path, repository):
    with TokenService(tmp_path, "me:hunter22") as tokens, oci_registry(tmp_path, auth=tokens.settings) as address:
        charts = source("HelmRepository", "charts", url=f"oci://{address}/charts", type="oci", insecure=True)
        files = {"source": charts, "a": helm_release()}
        assert "HTTP 401; log in" in charts_of(tmp_path, files)[1].stderr
        helm("registry", "login", address, "--username=me", "--password=hunter22", "--plain-http")
        helm("push", repository.folder / "shop-1.1.0.tgz", f"oci://{address}/charts", "--plain-http")
        assert charts_of(tmp_path, files)[0] == {"shop": "1.1.0"}


def test_a_registry_serves_tags_ranges_and_digests(tmp_path, repository, registry):
    archive = repository.folder / "shop-1.0.0.tgz"
    digest = helm("push", archive, registry, "--plain-http").split()[-1]
    refs = {"tag": {"tag": "1.0.0"}, "digest": {"digest": digest, "tag": "1.1.0"}}
    refs |= {"range": {"semver": ">=1.0.0-0", "semverFilter": r"\.0\.0$"}}
    files = {
        "source": source("HelmRepository", "charts", url=registry, type="oci", insecure=True),
        "any": helm_release("any"),
        "exact": helm_release("exact", chart={"version": "2.0.0-rc.1"}),
    }
    for name, ref in refs.items():
        files[f"{name}-source"] = source("OCIRepository", name, url=f"{registry}/shop", ref=ref, insecure=True)
        files[name] = helm_release(name, chartRef={"kind": "OCIRepository", "name": name})
    expected = dict.fromkeys(refs, f"1.0.0_{digest[7:19]}") | {"any": "1.1.0", "exact": "2.0.0-rc.1"}
    assert charts_of(tmp_path, files)[0] == expected


def test_a_new_tag_shows_the_objects_and_images_that_it_changes(tmp_path, registry):
    def tagged(tag):
        return {"cluster/s.yaml": source("OCIRepository", "s", url=f"{registry}/shop", ref={"tag": tag}, insecure=True)}

    base = tagged("1.0.0") | {"cluster/r.yaml": helm_release(chartRef={"kind": "OCIRepository", "name": "s"})}
    result = diffed(tmp_path, base, tagged("1.1.0"), "--helm-releases", "--images")
    assert result.stdout == "shop:1.0.0 -> shop:1.1.0 in Deployment/flux-system/shop\n1 image change.\n"
    result = diffed(tmp_path, base, tagged("9.9.9"), "--helm-releases", "-o", "json")
    assert list(notes(result)) == ["change OCIRepository/s"]
    assert "HTTP 404" in json.loads(result.stdout)["notices"][0]["message"]


def test_a_diff_fetches_nothing_for_a_release_that_stays(tmp_path, repository):
    base = {"cluster/s.yaml": source("HelmRepository", "charts", url=repository.url), "cluster/r.yaml": helm_release()}
    repository.requests.clear()
    result = diffed(tmp_path, base, {"cluster/r.yaml": helm_release(timeout="9m")}, "--helm-releases", "-o", "json")
    assert (list(notes(result)), repository.requests) == (["change HelmRelease/shop"], [])


def test_a_chart_in_a_source_gets_its_dependencies(tmp_path, repository):
    dependencies = [
        {"name": "shop", "version": "1.0.x", "repository": repository.url},
        {"name": "part", "version": "*", "repository": "file://../part"},
    ]
    files = {
        "all/Chart.yaml": json.dumps(
            {"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": dependencies}
        ),
        "part/Chart.yaml": "{apiVersion: v2, name: part, version: 0.1.0}",
        "part/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: part}}",
        "cluster/r.yaml": helm_release(kind="GitRepository", source="flux-system", chart={"chart": "./all"}),
    }
    result = rendered(tmp_path, files, "--helm-releases")
    assert {"ConfigMap/part", "Deployment/shop"} <= result.objects.keys(), result.stderr


RANGES = (
    *("*", "1", "1.2", "v1.2.3", "=1.x", "!=1.2.3", "!=1.x", ">1", ">1.2", ">1.2.3", ">=1.2", "<1.2", "<=1.2", "<1.x"),
    *("~1", "~1.2.3", "~0.0.0", "^1.2.3", "^0.2", "^0.0.3", "^0", "^0.0", ">=1.0.0-0", "^2.0.0-rc.1", "1.2.x-0"),
    *(">=1.2,<2", "0.2 || 1.2", "1.2 - 1.3.0", ">= 1.2.3 < 2.0.0-rc.10"),
)


@pytest.mark.parametrize("wanted", RANGES)
def test_ranges_are_read_as_helm_reads_them(wanted, own_folders):
    versions = (
        "0.0.3 0.0.4 0.2.0 0.2.5 0.3.0 1.0.0 1.2.0 1.2.3 v1.2.4 1.2.5-a 1.3.0+b 1.10.0 2.0.0-rc.2 2.0.0-rc.10 2.0.0"
    )
    entries = [{"apiVersion": "v2", "name": "c", "version": each, "urls": ["c.tgz"]} for each in versions.split()]
    files = {
        "repositories.yaml": json.dumps({"repositories": [{"name": "r", "url": "http://127.0.0.1"}]}),
        "helm/repository/r-index.yaml": json.dumps({"apiVersion": "v1", "entries": {"c": entries}}),
    }
    write_files(own_folders, files)
    found = json.loads(helm("search", "repo", "--versions", f"--version={wanted}", "-o", "json"))
    assert matching(wanted, versions.split()) == [each["version"] for each in found]
