"""A run as one HTML file that needs nothing else."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files

from markupsafe import Markup

from pytest_klaus.history.reader import Reader
from pytest_klaus.history.stored_run import StoredFlow, StoredRun
from pytest_klaus.ui.run_page import RunPage
from pytest_klaus.ui.templating import TEMPLATES


def run_page(reader: Reader, stored: StoredRun, shown: list[StoredFlow], note: str = "") -> Iterator[str]:
    style, script = (
        (files("pytest_klaus.ui") / "static" / name).read_text(encoding="utf-8") for name in ("app.css", "app.js")
    )
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}"
    inlined = {"style": Markup(style), "script": Markup(script), "policy": policy}
    return TEMPLATES.get_template("run.html").generate(run=RunPage(reader, stored, shown), inlined=inlined, note=note)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
