"""The limits that the docs state are those of the source."""

import runpy
from pathlib import Path

import pytest

from kustos.controller.claims import examiner, lookahead
from kustos.controller.manager import probes
from kustos.controller.reconciler import finalize
from kustos.controller.reporting import retry
from kustos.credentials import service
from kustos.events import backlog, series
from kustos.prune import children
from kustos.render import renderer
from kustos.scheduler import runner

DOCS = Path(__file__).parents[3] / "docs"
GENERATOR = runpy.run_path(str(DOCS / "generate_limits.py"))
size, time = GENERATOR["size"], GENERATOR["time"]


def test_the_page_of_limits_is_current():
    assert (DOCS / "limits.md").read_text() == GENERATOR["limits"](), "run: python docs/generate_limits.py"


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("deletion.md", f"delays a prune by at most {time(examiner.RENDER_TIMEOUT)}"),
        ("deletion.md", f"are noticed within {time(retry.LONGEST_FOLLOW_UP)}"),
        ("deletion.md", f"the parent goes on after {time(children.STUCK_CHILD_WAIT)}"),
        ("deletion.md", f"that another goes on using | {time(finalize.BRIEF_WAIT)}"),
        ("deletion.md", f"Secret or ConfigMap is gone | {time(finalize.KUBECONFIG_WAIT)}"),
        ("deletion.md", f"kustos tries for {time(lookahead.GRACE)}"),
        ("operating.md", f"no progress for {time(runner.STUCK_AFTER)}"),
        ("operating.md", f"blocked for {time(probes.STUCK_AFTER)}"),
        ("operating.md", f"a queue of {size(backlog.MAX_BYTES)}"),
        ("operating.md", f"no pause of {time(series.LONG_PAUSE)}"),
        ("operating.md", f"a burst of {series.BURST} such"),
        ("operating.md", f"one more written every {time(series.PERIOD)}"),
        ("secrets.md", f"answer is reused for {time(service.ANSWERS_LAST)}"),
        ("secrets.md", f"working for up to {time(service.ANSWERS_LAST + renderer.KEY_SERVICE_LIFETIME)}"),
    ],
)
def test_a_limit_that_stands_in_a_sentence(page, words):
    assert words in " ".join((DOCS / page).read_text().split())
