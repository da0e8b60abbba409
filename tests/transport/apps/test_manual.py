"""The manual's conftests for an app are run, and its failure is replayed."""

import re

import pytest

from tests.support.project import ROOT
from tests.support.wording import steady
from tests.transport.apps.projects import ask
from tests.transport.apps.test_django import SETTINGS, URLS

MANUAL = "\n".join((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/python.md"))
CONFTESTS = [block for block in re.findall(r"(?ms)^```py\n(.*?)^```", MANUAL) if "def klaus_app" in block]
MAIN = """
from fastapi import FastAPI

STOCK = {"sencha": 3}
app = FastAPI()
mail_stub = FastAPI()


@app.get("/stock/{sku}")
def read_stock(sku: str):
    return STOCK[sku]
"""


@pytest.mark.parametrize("conftest", CONFTESTS, ids=range(len(CONFTESTS)))
def test_a_conftest(project, conftest):
    project.write("conftest.py", conftest)
    if "django" in conftest:
        project.write("settings.py", SETTINGS), project.write("urls.py", URLS)
        project.flow("a", ask("/add?name=a")), project.flow("b", ask("/add?name=a"))
        project.pytest("-p", "django", "--ds=settings").expect(0)
    else:
        project.write("main.py", MAIN)
        project.flow("a", ask("/stock/sencha"), ask("/stock/assam"))
        (shown,) = re.findall(r"(?ms)^```text\n(  \| Traceback .*?)^```", MANUAL)
        assert steady(shown) in steady(project.pytest().out)


ORDERS = """
from fastapi import FastAPI

app, ORDERS, AUDIT_LOG = FastAPI(), {}, []


@app.post("/orders")
def order(wanted: dict):
    ORDERS[number := len(ORDERS) + 1] = wanted
    AUDIT_LOG.append({"order": number, "action": "created"})
    return {"id": number}
"""


def test_calls_in_both_directions(project):
    calls, _, _ = (ROOT / "docs/python.md").read_text(encoding="utf-8").partition("## Test an app")
    for name, text in re.findall(r"(?ms)^```\w+\n# (\S+)\n(.*?)^```", calls):
        project.write(name, text + (CONFTESTS[0] if name == "conftest.py" else ""))
    project.write("main.py", ORDERS)
    assert "2 passed in" in project.pytest().expect(0).out
    assert [line["kind"] for line in project.lines()] == ["http", "call"] * 2
