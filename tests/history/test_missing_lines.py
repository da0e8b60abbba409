"""A day's file of history is deleted, as an audit advises, and the run log stays."""

import json

from tests.support.project import get
from tests.support.ui import running_ui


def delete_history(project):
    for path in (project.folder / ".klaus/history").iterdir():
        path.unlink()


def delete_line(project, run, step):
    for path in (project.folder / ".klaus/history").iterdir():
        lines = path.read_bytes().splitlines(keepends=True)
        kept = (text for text in lines if [json.loads(text)[key] for key in ("runId", "step")] != [run, step])
        path.write_bytes(b"".join(kept))


def run(project, *paths, code=0):
    return project.klaus("run", *(paths or ["flows"])).expect(code).json["runId"]


def reply(name, status=200):
    return get(f"/reply?status={status}", name)


def lacks(steps, run_id):
    return f"istory lacks {steps} of the run {run_id[:8]}: a file in .klaus/history"


def test_every_view_of_a_run_says_that_its_steps_are_missing(project):
    project.flow("a", reply("one"), reply("two"))
    gone = run(project)
    delete_history(project)
    whole, note = run(project), lacks("2 steps", gone)
    shown = project.klaus("history", "show", gone, "--text").expect(0).out
    assert note in shown and shown.endswith("a  flows/a.yaml  passed\n  2 steps missing from history\n")
    assert note in project.klaus("history", "show", gone).expect(0).err
    assert note in project.klaus("history", "show", gone, "--step", "one").expect(1).err
    assert note in project.klaus("history", "export", gone).expect(0).err
    assert note in project.run("--replay", gone).expect(1).err
    assert [found.get("missingSteps") for found in project.klaus("history", "runs").json] == [None, 2]
    heading, new, old = project.klaus("history", "runs", "--text").out.splitlines()
    assert heading.endswith("missing") and old.endswith("2 steps") and "steps" not in new
    with running_ui(project) as ui:
        assert note in ui.get(f"/runs/{gone}").text and "2 steps missing from history" in ui.get(f"/runs/{gone}").text
        assert "istory lacks" not in ui.get(f"/runs/{whole}").text
        assert ui.get("/").text.count("2 steps missing") == 1
        compared = ui.get("/compare").text
        assert note in compared and "No step can be compared" in compared
        assert "step added" not in compared and "Nothing changed" not in compared


def test_diff_takes_no_old_error_for_the_line_that_is_missing(project):
    project.flow("a", get("/{{unknown}}", "login"))
    run(project, code=3)
    project.flow("a", reply("login"), reply("read"))
    project.flow("b", reply("other"))
    gone = run(project, "flows/a.yaml")
    delete_history(project)
    second = run(project, "flows/a.yaml")
    for names in ((), (gone, second), (second, gone), (gone, gone)):
        result = project.klaus("diff", *names).expect(1)
        assert result.out == "" and result.err.count(lacks("2 steps", gone)) == 1
        assert "no step can be compared" in result.err
    delete_history(project)
    run(project, "flows/b.yaml")
    run(project)
    result = project.klaus("diff").expect(0)
    assert [(step["step"], step["state"]) for step in result.json["steps"]] == [("other", "same")]
    assert result.json["notCompared"] == 2 and lacks("2 steps", second) in result.err


def test_diff_still_reports_the_changes_that_history_shows(project):
    project.flow("a", reply("lost"), reply("changes"))
    project.flow("b", reply("kept"))
    first = run(project)
    delete_line(project, first, "lost")
    project.flow("a", reply("lost"), reply("changes", 201))
    project.flow("b", reply("kept"), reply("new"))
    run(project)
    result = project.klaus("diff").expect(4).json
    states = {step["step"]: step["state"] for step in result["steps"]}
    assert states == {"changes": "different", "kept": "same", "new": "added"} and result["notCompared"] == 1
    assert "Not compared, since history lacks the other side: 1 step." in project.klaus("diff", "--text").out
    other_flow = project.klaus("diff", "--flow", "b").expect(4)
    assert "notCompared" not in other_flow.json and other_flow.err == ""
