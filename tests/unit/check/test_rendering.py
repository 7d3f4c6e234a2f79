import pytest

from kustos.check.remarks import Recorder
from kustos.check.rendering import record_renders
from kustos.diff.repository.sources import Layout
from kustos.diff.repository.walk import Options, render_repository
from tests.support.archives import write_files
from tests.support.mistakes import config_map, kustomization
from tests.support.offline import source

FILES = {
    "cluster/root.yaml": kustomization("cluster"),
    "cluster/app.yaml": kustomization("app"),
    "app/kustomization.yaml": "resources:\n- a.yaml\n",
    "app/a.yaml": config_map("a"),
}


def only_finding(root, files):
    recorder = Recorder(write_files(root, FILES | files))
    record_renders(recorder, render_repository(Layout(root, "cluster"), Options()))
    (finding,) = recorder.report.findings
    return f"{finding.file}:{finding.line}", finding.message


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({".sourceignore": "a.yaml"}, "app/kustomization.yaml:2"),
        ({"cluster/source.yaml": source("GitRepository", "flux-system", ignore="/*")}, "cluster/root.yaml:8"),
    ],
)
def test_a_file_that_the_source_leaves_out_is_said_to_be_so(tmp_path, files, place):
    where, message = only_finding(tmp_path, files)
    assert where == place
    assert message.endswith("whatever .sourceignore or spec.ignore excludes")


def test_a_file_that_is_not_there_is_not_blamed_on_the_source(tmp_path):
    assert only_finding(tmp_path, {"app/kustomization.yaml": "resources: [b.yaml]"})[1].endswith("or directory")


def test_names_that_variables_make_alike_are_found_at_the_second_object(tmp_path):
    files = {
        "cluster/app.yaml": kustomization("app", "  postBuild: {substitute: {X: a}}\n"),
        "app/a.yaml": f"{config_map('a')}---\n{config_map('${X}')}",
    }
    assert only_finding(tmp_path, files)[0] == "app/a.yaml:9"
