import pytest

from kustos.localcluster.source import pack
from tests.support.offline import diffed, flux_object, kustomization, notes, rendered, source
from tests.support.rendering import config_map

FILES = {f"apps/{name}.yaml": config_map(name.rpartition("/")[2]) for name in ("a", "Web/b", "Web/deep/c", "db/d")}


def generated(copies, name="parts", path="./", **spec):
    artifacts = [{"name": name, "copy": copies}]
    sources = [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}]
    reference = {"kind": "ExternalArtifact", "name": name.format(app="web")}
    return FILES | {
        "cluster/app.yaml": kustomization("app", path, sourceRef=reference, targetNamespace="web"),
        # It is found later than the Kustomization that needs it.
        "cluster/late.yaml": kustomization("late"),
        "late/g.yaml": flux_object(
            "source.extensions.fluxcd.io/v1beta1",
            "ArtifactGenerator",
            "g",
            sources=sources,
            artifacts=artifacts,
            **spec,
        ),
    }


def copy(source, to="", **more):
    return {"from": f"@repo/{source}", "to": f"@artifact/{to}"} | more


def names(result):
    return "".join(sorted(name[-1] for name in result.objects if name.startswith("ConfigMap/")))


@pytest.mark.parametrize(
    ("copies", "path", "expected"),
    [
        ([copy("apps/**")], "Web", "bc"),
        ([copy("apps/Web/", "x/")], "x/Web/deep", "c"),
        ([copy("apps/*/*.yaml", "x/")], "x/apps", "bd"),
        ([copy("apps/**", exclude=["Web/deep/**", "d.*"])], ".", "ab"),
        (
            [copy("apps/a.yaml", "x/y.yaml"), copy("apps/db/d.yaml", "x/y.yaml"), copy("apps/Web/b.yaml", "x")],
            "x",
            "bd",
        ),
        ([copy("apps/a.yaml", "y.yaml"), copy("rename.txt", "y.yaml", strategy="Merge")], ".", "m"),
        ([copy("**/*.tgz", "x/", strategy="Extract")], "x/in", "t"),
    ],
)
def test_an_artifact_generator_copies(tmp_path, copies, path, expected):
    more = {"rename.txt": "metadata: {name: m}", "apps/db/p.tgz": pack({"in/t.yaml": config_map("t").encode()})}
    result = rendered(tmp_path, generated(copies, path=path) | more)
    assert (names(result), result.stderr) == (expected, "")


def test_a_path_pattern_makes_an_artifact_for_each_folder(tmp_path):
    files = generated([copy("apps/{app}/**")], "app-{app}", pathPattern="@repo/apps/{app}")
    assert names(rendered(tmp_path, files)) == "bc"


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (copy("absent/**"), "no files match absent/**"),
        (copy("../outside"), "outside the root"),
        (copy("apps/**", "../up"), "below @artifact/"),
        ({"from": "@other/apps", "to": "@artifact/"}, "no source with the alias other"),
    ],
)
def test_a_generator_that_would_fail_fails_its_kustomization(tmp_path, entry, problem):
    result = rendered(tmp_path, generated([entry]))
    assert (result.exit_code, problem in result.stderr, "ArtifactGenerator/flux-system/g" in result.stderr) == (
        1,
        True,
        True,
    )


@pytest.mark.programs
def test_a_deletion_behind_a_generator_is_seen(tmp_path):
    result = diffed(tmp_path, generated([copy("apps/**")]), {"apps/a.yaml": None}, "-o", "json")
    assert notes(result) == {"delete ConfigMap/a": ""}


def own(**spec):
    return {"cluster/source.yaml": source("GitRepository", "flux-system", url="ssh://git.test/fleet", **spec)}


@pytest.mark.programs
def test_the_ignore_rules_of_a_source_override_those_of_its_files(tmp_path):
    base = FILES | own() | {"cluster/apps.yaml": kustomization("apps", targetNamespace="x"), ".sourceignore": "db/"}
    result = diffed(tmp_path, base, own(ignore="# no\n/apps/Web/\n!db/\n"), "-o", "json")
    assert {each for each in notes(result) if "ConfigMap" in each} == {
        "delete ConfigMap/b",
        "delete ConfigMap/c",
        "create ConfigMap/d",
    }


def test_with_no_rules_the_default_ones_apply(tmp_path):
    files = {"cluster/kustomization.yaml": "configMapGenerator: [{name: logo, files: [a.png]}]", "cluster/a.png": "x"}
    assert "a.png: no such file" in rendered(tmp_path, files).stderr
    assert rendered(tmp_path, files | {".sourceignore": "other"}).exit_code == 0


def test_a_second_source_of_the_same_repository_needs_no_flag(tmp_path):
    second = source("GitRepository", "slim", url="ssh://git.test/fleet.git", ignore="/apps/*/")
    files = FILES | own() | {"cluster/apps.yaml": kustomization("apps", source="slim"), "cluster/slim.yaml": second}
    assert names(rendered(tmp_path, files)) == "a"


def test_an_included_source_is_where_the_spec_puts_it(tmp_path):
    include = [{"repository": {"name": "shared"}, "fromPath": "./apps/Web", "toPath": "vendor/web"}]
    files = FILES | own(include=include, ignore="deep/") | {"cluster/web.yaml": kustomization("web", "vendor/web")}
    result = rendered(tmp_path, files)
    assert (result.exit_code, "skipped: Kustomization flux-system/web" in result.stderr) == (0, True)
    assert "--source GitRepository/shared=FOLDER" in result.stderr
    assert names(rendered(tmp_path, files, "--source", f"GitRepository/shared={tmp_path}")) == "b"
    looped = rendered(tmp_path, own(include=[{"repository": {"name": "flux-system"}}]))
    assert (looped.exit_code, "made out of itself" in looped.stderr) == (1, True)
