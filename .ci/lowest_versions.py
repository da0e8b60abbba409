"""Prints pip constraints that hold what users install at the lowest versions that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

OUR_TOOLS = ("test", "lint")

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = (listed for extra, listed in project["optional-dependencies"].items() if extra not in OUR_TOOLS)
for requirement in (requirement for listed in (project["dependencies"], *extras) for requirement in listed):
    wanted, semicolon, marker = requirement.partition(";")
    name = re.split(r"[^\w.-]", wanted)[0]
    if name == project["name"]:
        continue
    if not (lowest := re.search(r"[>~=]=\s*([\w.]+)", wanted)):
        sys.exit(f'pyproject.toml: give "{requirement}" a lower bound, with >=')
    print(f"{name}=={lowest[1]}{semicolon}{marker}")
