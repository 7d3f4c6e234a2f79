"""Prints pip constraints that hold each dependency at the lowest version that pyproject.toml declares."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if lowest := re.match(r"([\w.-]+).*>=([\w.]+)", requirement):
        print(f"{lowest[1]}=={lowest[2]}")
