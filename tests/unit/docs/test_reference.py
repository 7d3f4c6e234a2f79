import re
import runpy
from pathlib import Path

DOCS = Path(__file__).parents[3] / "docs"


def test_the_reference_is_current():
    reference = runpy.run_path(str(DOCS / "generate_reference.py"))["reference"]
    assert (DOCS / "reference.md").read_text() == reference(), "run: python docs/generate_reference.py"


def test_every_metric_is_documented():
    source = "".join(file.read_text() for file in (DOCS.parent / "src").rglob("*.py"))
    names = re.findall(r'\b(?:Counter|Gauge|Histogram)\(\s*"(\w+)"', source)
    page = (DOCS / "operating.md").read_text()
    assert names
    assert [name for name in names if f"`{name}" not in page] == []
