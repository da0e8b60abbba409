import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

from pytest_klaus.render.text import printable_lines
from tests.support.project import failing, get, posix_only


def test_the_json_of_a_run(project):
    project.flow("a", get("/count", "fine"), failing(), get("/echo", "after"))
    project.write("flows/test_python.py", "raise SystemExit('only flows are collected')")
    outcome = project.run().expect(4).json
    fine, bad, after = outcome["flows"][0].pop("steps")
    assert list(outcome) == [
        "version",
        "runId",
        "startedAt",
        "durationMs",
        "status",
        "summary",
        "flows",
        "problems",
        "drift",
        "changes",
    ]
    assert (outcome["version"], outcome["status"], outcome["runId"]) == (2, "failed", project.lines()[0]["runId"])
    assert outcome["summary"] == {"flows": 1, "steps": 3, "passed": 1, "failed": 1, "error": 0, "skipped": 1}
    assert outcome["flows"][0] | {"durationMs": 0} == {
        "name": "a",
        "file": "flows/a.yaml",
        "status": "failed",
        "durationMs": 0,
    }
    assert list(fine) == ["name", "status", "durationMs"]
    assert (bad["response"], bad["assertions"]) == tuple(project.lines()[1][key] for key in ("response", "assertions"))
    assert after["skipReason"] == 'step "bad" failed'


def test_what_fixtures_print_stays_out_of_the_json(project):
    project.write("conftest.py", "print('imported')\ndef pytest_klaus_step(record):\n    print('noise')\n")
    project.flow("a", get("/echo"))
    assert [project.run(*options).expect(0).json["status"] for options in ([], ["--", "-s", "-v"])] == ["passed"] * 2


@pytest.mark.parametrize(
    "arguments, code",
    [
        ("flows/good.yaml", 0),
        ("flows/good.yaml --env-file environments/e.yaml", 0),
        ("flows --tags none", 1),
        ("flows/_part.yaml", 1),
        ("flows --var nameless", 1),
        ("flows --report xml", 1),
        ("flows --report junit,tap --report-file one", 1),
        ("flows --env e --env-file environments/e.yaml", 1),
        ("flows --unknown", 1),
        ("flows -- --unknown", 1),
        ("flows missing.yaml", 2),
        ("flows pytest.ini", 2),
        ("flows environments/e.yaml", 2),
        ("flows --env missing", 2),
        ("flows --env-file missing.yaml", 2),
        ("flows --data missing.csv", 2),
        ("flows/good.yaml --report junit --report-file pytest.ini/a.xml", 3),
        ("flows", 3),
        ("flows/bad.yaml flows/good.yaml", 4),
    ],
)
def test_exit_codes(project, arguments, code):
    project.yaml("environments/e.yaml", {"a": "b"})
    for name, step in {"good": get("/echo"), "_part": get("/echo"), "bad": failing(), "error": get("{{a}}")}.items():
        project.flow(name, step)
    result = project.klaus("run", *arguments.split()).expect(code)
    if code in (1, 2):
        assert (project.api.requests, bool(result.err)) == ([], True)
        assert result.out == "" or (result.json["status"], bool(result.json["problems"])) == ("error", True)


def test_tags(project):
    for name, tags in {"a": ["smoke"], "b": ["smoke", "slow"], "c": ["p:1"], "d": []}.items():
        project.flow(name, get("/echo"), tags=tags)
    outcome = project.run("--tags", "smoke,p:1", "--exclude-tags", "slow").expect(0).json
    assert [flow["name"] for flow in outcome["flows"]] == ["a", "c"]


def test_reports_by_flag_or_configuration(project):
    project.flow("a", get("/echo", "fine"), failing("bad # TODO"), get("/echo", "after"))
    project.config(run={"report": "junit", "reportFile": "configured.xml", "mask": False})
    project.run().expect(4)
    assert ElementTree.parse(project.folder / "configured.xml").getroot().get("failures") == "1"
    project.run("--report", "tap").expect(4)
    assert [line for line in project.read("klaus-report.tap").splitlines() if line[0] != " "] == [
        "TAP version 13",
        "1..3",
        "ok 1 - a > fine",
        "not ok 2 - a > bad \\# TODO",
        'ok 3 - a > after # SKIP step "bad # TODO" failed',
    ]


def test_a_flag_beats_the_flow_which_beats_the_configuration(project):
    for name in ("flag", "flow", "config"):
        project.yaml(f"environments/{name}.yaml", {"who": name})
    project.config(run={"env": "config"})
    project.flow("a", get("/echo/{{who}}"))
    project.flow("b", get("/echo/{{who}}"), env="flow")
    project.run(), project.run("-e", "flag")
    assert [path.split("/")[2] for path in project.api.paths] == ["config", "flow", "flag", "flag"]


def test_a_bad_configuration_runs_nothing(project):
    project.flow("a", get("/echo"))
    project.config(run={"allowProtected": True}, http={"tls": {"ca": "missing.pem"}})
    assert re.findall(r"klaus.config.yaml:(\d+)", project.run().expect(2).err) == ["2", "5"]
    assert project.api.requests == []


@posix_only
@pytest.mark.parametrize("env, has_colour", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_text(project, env, has_colour):
    project.flow("[bold]a", failing())
    for command in (["run"], ["history"]):
        ours, theirs = os.openpty()
        project.klaus(*command, stdout=theirs, env=env | {"TERM": "xterm"})
        text = os.read(ours, 2**16).decode()
        os.close(ours), os.close(theirs)
        assert ("[bold]a" in text, '"runId"' in text, "31m" in text) == (True, False, has_colour)


def test_needed_flows_are_listed_in_the_order_they_ran(project):
    names = [f"_{letter}" for letter in "fedcba"]
    for name in names:
        project.flow(name, get("/echo"))
    project.flow("last", get("/echo"), needs=[f"{name}.yaml" for name in names])
    out = project.run("--text", env={"PYTHONHASHSEED": "1"}).expect(0).out
    assert re.findall(r"^passed +(\w+)", out, re.MULTILINE) == [*names, "last"]


def test_a_path_may_have_brackets_though_pytest_takes_none(project):
    for name in ("users[id]", "v[1]/a", "v[1]/deep/b", "other", "more/plain"):
        project.flow(name, get("/echo"))
    ran = project.klaus("run", "flows/users[id].yaml", "flows/v[1]", "flows/more/plain.yaml").expect(0).json["flows"]
    assert sorted(flow["name"] for flow in ran) == ["more/plain", "users[id]", "v[1]/a", "v[1]/deep/b"]


def test_no_text_from_a_server_is_a_command_to_the_ci_system(project):
    text = "##[error]a ##vso[task.complete]b ##teamcity[buildStatus]c"
    sent = {"method": "POST", "body": {"text": text}, "headers": {"X-Text": text}}
    project.flow("a", get("/echo", "echo", request=sent, check={"body": [{"path": "$.text", "equals": "other"}]}))
    as_json = project.run().expect(4)
    outputs = [as_json.text, project.run("--text", "--show", "--report=github").expect(4).text]
    outputs += [project.pytest().expect(1).text, project.klaus("history", "show", "--step=echo", "--text").text]
    assert [re.findall(r"##\w*\[", output) for output in outputs] == [[]] * 4
    assert all(r"##\x5berror]a ##vso\x5btask.complete]b" in output for output in outputs[1:])
    assert as_json.json["flows"][0]["steps"][0]["request"]["body"] == {"text": text}


def test_only_a_line_that_github_would_obey_has_its_colon_escaped():
    lines = ["  ::error file=a::b", "::stop-commands::x", "::1", "a ::error::b"]
    assert printable_lines("\n".join(lines)).split("\n") == [
        r"  \x3a:error file=a::b",
        r"\x3a:stop-commands::x",
        *lines[2:],
    ]


@pytest.mark.parametrize("options, progress", [(["-x"], []), (["-x", "-v"], ["flows/a.yaml .", "flows/b.yaml F"])])
def test_pytests_progress_and_ours_never_share_a_line(project, options, progress):
    project.flow("a", get("/echo"))
    project.flow("b", failing())
    out = project.run("--text", "--", *options, stderr=subprocess.STDOUT, env={"PYTHONUNBUFFERED": "1"}).expect(4).out
    assert re.findall(r"(?m)^(.*) +(\w)  flows/\w.yaml, 1 step", out) == [("passed ", "a"), ("failed ", "b")]
    assert re.findall(r"(?m)^(?:flows/\w.yaml )?[.F]+(?: +\[.*%\])?$", out) == progress
    assert "stopping after 1 failures" in out


def test_a_replay_names_the_checks_that_it_could_not_make(project):
    check = {"body": [{"path": "$.key", "equals": "{{env.KEY}}"}]}
    masked = get("/mirror", "masked", request={"method": "POST", "body": {"key": "{{env.KEY}}"}}, check=check)
    project.flow("a", masked, get("/echo", "fine"), get("/echo", "unwanted", **{"if": "{{ base == '' }}"}))
    project.flow("b", masked, failing(), get("/echo", "after"))
    assert "this replay" not in project.run("--text", env={"KEY": "a-long-secret"}).expect(4).out
    out = project.run("--replay=latest", "--text").expect(4).out
    named = re.findall(r"(?m)^  (\w > \w+)\n    line \d+: (.*)", out)
    assert named == [(f"{flow} > masked", 'the "equals" check on $.key') for flow in "ab"]
    assert "2 checks could not be made" in out
