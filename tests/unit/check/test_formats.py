import json

import click
import pytest

from kustos.api.refs import ObjectRef
from kustos.check.formats import format_report
from kustos.check.report import Remark, Report, combine

REF = ObjectRef("web", "shop", "apps", "Deployment")
HOSTILE = Remark("invalid", "50% `x` @all <b>\n::error::forged\x1b[2J", REF, "a/b", "", "a,b:c.yaml", 3)


def test_a_message_stays_text_in_every_format():
    report = Report(1, [HOSTILE])
    assert format_report(report, "github").splitlines()[:-1] == [
        "::error file=a%2Cb%3Ac.yaml,line=3,title=Deployment/web/shop (Kustomization a/b)"
        "::50%25 `x` @all <b> ::error::forged\ufffd[2J"
    ]
    assert "<br>`` 50% `x` @all <b> ::error::forged\ufffd[2J ``\n" in format_report(report, "markdown")
    assert "\x1b[2J" not in format_report(report, "text")
    assert json.loads(format_report(report, "json"))["findings"][0]["message"] == HOSTILE.message


@pytest.mark.parametrize("part", ["findings", "unchecked"])
def test_a_comment_fits_however_much_there_is_to_say(part):
    remarks = [Remark("invalid", f"reason {n} " * 9, REF, "a/b", "", f"{n}.yaml", 1) for n in range(5000)]
    comment = format_report(Report(**{part: remarks}), "markdown")
    assert len(comment) < 65_536
    assert "There is no room for" in comment


def test_a_fault_in_a_shared_file_is_one_finding_and_objects_are_counted_for_each_cluster():
    unchecked = [Remark("no-crd", "why", REF), Remark("skipped", "why", None, "a/b")]
    report = combine({name: Report(5, [HOSTILE], unchecked) for name in ("staging", "production")})
    text = click.unstyle(format_report(report, "text"))
    assert "(Kustomization a/b, staging, production)" in text
    assert text.endswith("1 finding. 10 objects checked, 2 not, and 2 other parts not.\n")


def test_a_fault_of_the_base_is_known_again_on_another_line():
    old, moved, other = (Remark("render", f"app/kustomization.yaml:{text}") for text in ("3: x", "9: x", "3: y"))
    report = Report(findings=[moved, other]).against(Report(findings=[old]))
    assert (report.findings, report.preexisting) == ([other], [moved])


def test_the_headline_counts_what_a_merge_would_delete():
    report = Report(3, effects=[Remark(code, "", REF) for code in ("prune", "keep", "prune", "recreate")])
    assert format_report(report, "markdown").startswith("**No findings, 2 to prune, 1 to recreate. 3 objects checked")
