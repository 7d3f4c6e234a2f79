import runpy
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def test_the_reference_is_current():
    reference = runpy.run_path(str(DOCS / "generate_reference.py"))["reference"]
    assert (DOCS / "reference.md").read_text() == reference(), "run: python docs/generate_reference.py"
