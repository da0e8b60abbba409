"""cases/aff5e2d has a project with the history, snapshots and recordings that commit aff5e2d made for it.

That release masked less, so they hold made-up credentials. To make them anew, set KLAUS_RECORD_WITH to a Python that
has that commit installed.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.ui import running_ui

CASE = Path(__file__).parent / "cases" / "aff5e2d"
TOKEN = "9f2c4e7a1b8d3f60c5a9e2b7d4f81c3a6e0b5d92"
KEYS = ["Zq7xK2mV9wLp4RtY8nB3cD01", "0a5385fa-e1d9-4744-8422-93886ee6b56c"]
CREDENTIALS = [TOKEN, *KEYS, "typed-in-the-flow-1", "pagerduty-value-1", "row-passcode-1"]
SETTINGS = {
    "keys": [{"key": key, "name": f"key {number}"} for number, key in enumerate(KEYS)],
    "pagerduty_token": "pagerduty-value-1",
    "passcode": 314159,
    "errors": {"password": ["This field is required."]},
    "plan": "free",
}


@pytest.fixture
def released(project):
    shutil.copytree(CASE / "project", project.folder, dirs_exist_ok=True)
    project.api.documents |= {
        "/document/login": lambda _: {"id": 7, "sha1": TOKEN},
        "/document/settings": lambda _: SETTINGS,
        f"/document/hooks/{TOKEN}": lambda _: {"ok": True},
    }
    project.env |= {"TZ": "UTC"}
    if python := os.environ.get("KLAUS_RECORD_WITH"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", python)
            for _ in range(3):
                project.pytest("flows", "--klaus-record=recordings").expect(0)
        for name in ("flows", "recordings"):
            shutil.copytree(project.folder / name, CASE / "project" / name, dirs_exist_ok=True)
        shutil.rmtree(CASE / "stored", ignore_errors=True)
        shutil.move(project.folder / ".klaus", CASE / "stored")
        pytest.skip("recorded")
    shutil.copytree(CASE / "stored", project.folder / ".klaus")
    return project


def in_the_clear(text):
    return [value for value in CREDENTIALS if value in text]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_snapshots_pass_and_wider_masking_is_no_drift_or_difference(released):
    flows = contents(released.folder / "flows")
    result = released.run("--drift=fail", env={"CI": "true"}).expect(0).json
    assert (result["summary"]["passed"], result["drift"]) == (5, [])
    assert "nothing to compare" not in released.pytest("--klaus-drift=fail").expect(0).out
    old = released.klaus("history", "runs").json[2]["runId"]
    steps = (
        released.klaus("diff", old, "latest", "--all", "--ignore-header=date", "--ignore-header=server")
        .expect(0)
        .json["steps"]
    )
    assert [step["state"] for step in steps] == ["same"] * 5
    assert contents(released.folder / "flows") == flows


# That release masked the token in the recording, so there it could not check the token's length either.
@pytest.mark.parametrize(("source", "not_checked"), [("latest", 0), ("recordings", 1)])
def test_it_replays_with_the_same_checks_made(released, source, not_checked):
    result = released.run("--replay", source).expect(0)
    assert (result.json["summary"]["passed"], result.json["replay"]["notChecked"]) == (5 - not_checked, not_checked)
    assert released.api.requests == []


def test_its_credentials_are_masked_wherever_it_is_shown(released):
    stored = contents(released.folder / ".klaus")
    assert in_the_clear(b"".join(stored.values()).decode()) == CREDENTIALS
    commands = [["history", "export", "--format", kind] for kind in ("curl", "har", "html")]
    commands += [
        ["history", "show", "--text", "--step", step] for step in ("sign in", "list them", "use one in a path")
    ]
    shown = [released.klaus(*command).expect(0).text for command in commands]
    assert contents(released.folder / ".klaus") == stored
    released.api.documents["/document/settings"] = lambda _: {"plan": "paid"}
    shown += [released.pytest("-vv").expect(1).text, released.klaus("diff", "--all").expect(4).text]
    assert all("free" in text and "keys" in text for text in shown[-2:])
    with running_ui(released) as ui:
        runs = [ui.get(f"/runs/{name}").text for name in ("previous", "latest")]
        steps = [ui.get(link) for link in set(re.findall(r'href="(/runs/[^"]+/steps/[^"]+)"', "".join(runs)))]
        lines = [ui.get(link) for page in steps for link in re.findall(r'href="([^"]+\.json)"', page.text)]
        shown += [*runs, *(page.text for page in (ui.get("/compare"), *steps, *lines))]
    assert len(steps) >= 5 and len(lines) >= 5
    assert in_the_clear("\n".join(shown)) == []


def test_the_audit_finds_them_until_they_are_made_anew(released):
    for folder in (".klaus", "recordings"):
        places = {found["place"] for found in released.klaus("history", "audit", "--dir", folder).expect(4).json}
        assert {"response.body.keys[*].key", "response.body.pagerduty_token"} <= places
    released.run("--record=recordings", "-u").expect(0)
    released.klaus("history", "audit", "--dir=recordings").expect(0)
    for folder in ("recordings", "flows/__snapshots__"):
        assert in_the_clear(b"".join(contents(released.folder / folder).values()).decode()) == []
