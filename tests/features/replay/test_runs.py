"""--replay and --record, as users run them."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.features.replay.test_steps import SECRET, body, post
from tests.support.project import failing, get

JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEifQ.c2lnbmF0dXJl"
WAYS = {"alone": [], "jobs": ["--klaus-jobs=3"], "xdist": ["-p", "xdist", "-n2"]}


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_a_login(project, *names):
    """Each login gives another user, whose id is in the requests of the flows that need it."""
    project.flow("_login", get("/count/login?{{newUuid}}", "sign in", capture={"user": "$.count"}))
    for name in names:
        project.flow(name, get("/echo/{{user}}", "read", 200), needs=["_login.yaml"])


def test_a_replay_sends_and_writes_nothing_and_says_what_it_was(project):
    project.flow("a", post({"key": "{{env.KEY}}"}, check=body("$.key", equals="{{env.KEY}}")), get("/echo", "next"))
    run_id = project.run(env=SECRET).expect(0).json["runId"]
    before = files(project.folder / ".klaus")
    said = f"this was a replay of the run {run_id}: nothing was sent, and 1 check could not be made"
    options = "--replay", run_id[:8], "--report", "junit,tap,html,github"
    result = project.run(*options, env={"GITHUB_STEP_SUMMARY": "summary.md"}).expect(0).json
    assert result["replay"] == {"source": f"the run {run_id}", "notChecked": 1}
    first, second = result["flows"][0]["steps"]
    assert (first["status"], second["status"]) == ("skipped", "passed")
    assert first["notChecked"] == ['line 12: the "equals" check on $.key']
    for report in ("klaus-report.xml", "klaus-report.tap", "klaus-report.html", "summary.md"):
        assert said in project.read(report).replace("&#58;", ":")
    assert ElementTree.parse(project.folder / "klaus-report.xml").find(".//testcase[@name='post']/skipped") is not None
    assert said in project.pytest("--klaus-replay=latest").expect(0).out
    assert len(project.api.requests) == 2 and files(project.folder / ".klaus") == before


def test_a_step_that_failed_by_drift_or_openapi_fails_again_and_no_document_is_fetched(project):
    answer = {"description": "", "content": {"application/json": {"schema": {"required": ["id"]}}}}
    paths = {"/document": {"get": {"responses": {"200": answer}}}}
    project.api.documents["/document/api"] = lambda number: {"openapi": "3.1.0", "info": {}, "paths": paths}
    project.flow("a", get("/document", "s", 200))
    checks = "--openapi", f"{project.api.url}/document/api", "--drift", "fail"
    for document, code in (({"id": 1}, 0), ({"id": "1"}, 4), ({}, 4)):
        project.api.documents["/document"] = lambda number, document=document: document
        project.run(*checks[: 4 if code else 2]).expect(code)
    asked = len(project.api.requests)
    for run, words in (("previous", "drift: response.body.id: number to string"), ("latest", "openapi: GET /document")):
        for options in (checks, ()):
            result = project.run(*options, "--replay", run).expect(4).json
            (failure,) = [found for found in result["flows"][0]["steps"][0]["assertions"] if not found["ok"]]
            assert failure["message"].startswith(f"as recorded: {words}") and result["drift"] == []
    assert len(project.api.requests) == asked


def test_a_loop_that_failed_by_drift_fails_again_and_the_flow_goes_on(project):
    project.flow("a", get("/document", "each", forEach="{{items}}"), get("/echo", "next"), vars={"items": [1, 2]})
    for document, code in (({"id": 1}, 0), ({"id": "1"}, 4)):
        project.api.documents["/document"] = lambda number, document=document: document
        project.run("--drift", "fail" if code else "warn").expect(code)
    steps = project.run("--replay", "latest").expect(4).json["flows"][0]["steps"]
    assert [step["status"] for step in steps] == ["passed", "failed", "passed"]
    project.run("--replay", "previous").expect(0)


def test_a_client_certificate_is_not_needed(project):
    project.flow("a", get("/echo", "s", 200))
    project.run().expect(0)
    project.config(http={"tls": {"cert": "client.pem", "key": "client.key"}})
    project.run("--replay", "latest").expect(0)


def test_a_changed_request_is_not_blamed_on_the_api(project):
    project.flow("a", get("/echo/1", "s"))
    project.run().expect(0)
    project.flow("a", get("/echo/2", "s"))
    out = project.run("--replay", "latest", "--text").expect(3).out
    assert 'path: recorded "/echo/1", now "/echo/2"' in out and "since it last passed" not in out


def test_a_failure_from_elsewhere_comes_again(project):
    project.flow("a", failing())
    project.run().expect(4)
    shutil.move(project.folder / ".klaus", project.write("artifact/log", "").with_name(".klaus"))
    result = project.run("--replay", "artifact", "--text").expect(4)
    assert "status: expected 200, got 500" in result.out and "a replay of the folder artifact" in result.out
    assert not (project.folder / ".klaus").exists()


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_each_flow_gets_the_login_that_served_it(project, way):
    with_a_login(project, *"abcd")
    project.pytest("--klaus-record=tape", *WAYS["xdist"]).expect(0)
    project.pytest("flows/b.yaml", "--klaus-record=tape", *way).expect(0)
    asked = len(project.api.requests)
    for source in ("tape", ".klaus", "previous"):
        project.pytest(f"--klaus-replay={source}", *way).expect(0)
    assert len(project.api.requests) == asked


def test_a_needed_flow_that_ran_once_is_replayed_once(project):
    with_a_login(project, *"abc")
    live = project.run("--record", "tape").expect(0).json["summary"]
    assert project.run("--replay", "tape").expect(0).json["summary"] == live


def test_the_last_try_answers(project):
    project.flow("a", get("/count", "s", check=body("$.count", equals=2)))
    project.pytest("-p", "rerunfailures", "--reruns=1", "--klaus-record=tape").expect(0)
    for source in ("latest", "tape"):
        project.run("--replay", source).expect(0)


def test_the_app_and_what_is_called_are_not_set_up(project):
    project.write(
        "conftest.py",
        """
        import os, pytest

        @pytest.fixture
        def database():
            assert not os.path.exists("gone")

        @pytest.fixture(params=["one", "two"])
        def seed(request, database):
            return lambda: {"name": request.param}

        @pytest.fixture(params=["x", "y"])
        def colour(request):
            return request.param

        @pytest.fixture
        def klaus_app(database):
            from main import app
            return app
        """,
    )
    project.write(
        "main.py",
        """
        import os

        assert not os.path.exists("gone")

        def app(environ, start_response):
            start_response("200 OK", [("Content-Type", "text/plain")])
            return [environ["PATH_INFO"].encode()]
        """,
    )
    call = {"name": "seed", "call": "seed", "capture": {"name": "$.name"}}
    read = get("{{baseUrl}}/{{name}}/{{colour}}", "read", check={"bodyText": {"equals": "/{{name}}/{{colour}}"}})
    project.flow("a", call, read, fixtures=["colour"])
    project.flow("b", get("{{baseUrl}}/b", "read", 200))
    project.write("test_it.py", "def test_it(klaus):\n    klaus.run('flows/b.yaml')\n")
    project.pytest().expect(0)
    project.write("gone", "")
    for way in ("alone", "jobs"):
        assert "6 flows (6 passed)" in project.pytest("--klaus-replay=latest", *WAYS[way]).expect(0).out


def test_flows_that_python_runs(project):
    project.flow("_order", get("/count/{{who}}?{{newUuid}}", "order", capture={"n": "$.count"}))
    project.write(
        "test_it.py",
        """
        import os, pytest

        @pytest.fixture(scope="session")
        def orders(klaus_session):
            names = ["bob", "ada", "ada"] if os.path.exists("swap") else ["ada", "ada", "bob"]
            return sorted((who, klaus_session.run("flows/_order.yaml", who=who).captures["n"]) for who in names)

        def test_it(klaus, orders):
            assert orders == [("ada", 1), ("ada", 2), ("bob", 1)]
            assert [klaus.run("flows/_order.yaml", who="eve").captures["n"] for _ in "12"] == [1, 2]
        """,
    )
    project.pytest("--klaus-record=tape").expect(0)
    project.pytest("--klaus-replay=latest").expect(0)
    project.write("swap", "")
    project.pytest("--klaus-replay=tape").expect(0)
    assert len(project.api.requests) == 5


def test_snapshots_are_accepted_from_a_run(project):
    project.api.documents["/document"] = lambda number: {"number": number, "key": "correct-horse"}
    check = {"snapshot": True} | body("$.key", equals="{{env.KEY}}")
    project.flow("a", get("/document", "s", check=check))
    project.run(env=SECRET).expect(0)
    project.run(env=SECRET).expect(4)
    project.run("--replay", "latest").expect(4)
    project.run("--replay", "latest", "-u").expect(0)
    assert json.loads(project.read("flows/__snapshots__/a.yaml.snap.json"))["s"]["body"] == {"number": 2, "key": "***"}


def test_a_snapshot_is_not_checked_against_more_masks_than_it_has(project):
    project.flow("a", post({"a": "correct-horse"}, check={"snapshot": True}))
    project.run().expect(0)
    assert project.run("--replay", "latest").expect(0).json["replay"]["notChecked"] == 0
    project.flow("a", post({"a": "{{env.KEY}}"}, check={"snapshot": True}))
    project.run(env=SECRET).expect(0)
    assert project.run("--replay", "latest").expect(0).json["replay"]["notChecked"] == 1


def test_a_recording_passes_the_audit_and_still_replays(project):
    project.api.documents["/document"] = lambda number: {"access_token": "opaque-token-1", "jwt": JWT, "id": 5}
    signing_up = {"user": "ada", "password": "{{word}}"}
    login = get("/document", "login", check=body("$.access_token", type="string"), capture={"t": "$.access_token"})
    project.flow(
        "a",
        get("/echo/opaque-token-1", "early"),
        post(signing_up, "sign up"),
        get("/mirror", "text", request={"method": "POST", "body": '{"a": 1,  "secret": "hunter2"}'}),
        login,
        get("/reply?Set-Cookie=sid%3Dcookie-value-1&api_key=in-the-clear", "cookie", capture={"c": {"cookie": "sid"}}),
        get("/echo?c={{c}}", "use", 200, request={"headers": {"Authorization": "Bearer {{t}}", "X-Api-Key": "short"}}),
        get("/events?data=" + JWT, "events", sse={}, check={"eventCount": {"equals": 1}}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"token": "{{t}}"}], "until": {"contains": "token"}}},
        vars={"word": "pw-{{newUuid}}"},
        http={"cookies": True},
    )
    project.run("--record", "tape").expect(0)
    project.klaus("history", "audit", "--dir", "tape").expect(0)
    stored = b"".join(files(project.folder / "tape").values()).decode()
    word = json.loads(project.api.bodies[1])["password"].removeprefix("pw-")
    assert [text for text in ("opaque-token-1", "cookie-value-1", "in-the-clear", JWT, word) if text in stored] == []
    assert project.run("--replay", "tape").expect(0).json["summary"]["passed"] == 8


def test_recording_again_changes_only_what_has_changed(project):
    project.flow("a", get("/reply?body=1", "same"), get("/count", "other"))
    project.flow("b", get("/count/b", "s", capture={"x": "$.gone"}))
    project.run("--record", "tape", "--no-history").expect(3)
    before = files(project.folder / "tape")
    a, b = sorted(before, reverse=True)
    project.klaus("run", "flows/a.yaml", "--record", "tape").expect(0)
    after = files(project.folder / "tape")
    assert after.keys() == before.keys() and after[b] == before[b]
    assert [old == new for old, new in zip(before[a].splitlines(), after[a].splitlines(), strict=True)] == [True, False]
    project.flow("b", get("/count/b", "s"))
    project.run("--record", "tape").expect(0)
    assert sorted(files(project.folder / "tape")) == [a, b.replace("errors", "history")]


@pytest.mark.parametrize("mishap", ["base=http://127.0.0.1:1", "status=502", None], ids=str)
def test_a_flow_that_does_worse_keeps_its_recording(project, mishap):
    project.flow("a", get("/reply?status={{status}}&{{env.WHO}}", "s", 200), vars={"status": 200})
    project.run("--record", "tape", env={"WHO": "alice"}).expect(0)
    before = files(project.folder / "tape")
    given = {"WHO": "alice"} if mishap else {}
    out = project.run("--record", "tape", "--text", "--var", mishap or "other=1", env=given).out
    assert files(project.folder / "tape") == before
    assert "1 flow did worse than when recorded, so the old recording is kept: a" in out


def test_an_interrupted_flow_keeps_its_recording(project):
    project.write(
        "conftest.py",
        """
        import os, pytest

        @pytest.fixture
        def work():
            def run():
                if os.path.exists("stop"):
                    raise KeyboardInterrupt
            return run
        """,
    )
    project.flow("a", get("/count", "s"), {"name": "work", "call": "work"})
    project.run("--record", "tape").expect(0)
    before = files(project.folder / "tape")
    project.write("stop", "")
    project.run("--record", "tape").expect(130)
    assert files(project.folder / "tape") == before


def test_a_flow_is_recorded_whatever_its_teardown_says(project):
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def backup():
            yield
            raise OSError("the backup was interrupted")
        """,
    )
    project.flow("a", get("/count", "s"))
    project.pytest("--klaus-record=tape").expect(1)
    (content,) = files(project.folder / "tape").values()
    assert b'"step":"s"' in content


def test_a_recording_as_git_on_windows_leaves_it_and_a_damaged_one(project):
    project.flow("a", get("/reply?body=1", "first"), get("/reply?body=2", "second"))
    project.run("--record", "tape").expect(0)
    ((name, content),) = files(project.folder / "tape").items()
    project.write(f"tape/{name}", b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    project.run("--replay", "tape").expect(0)
    project.write(f"tape/{name}", content[:-40])
    result = project.run("--replay", "tape").expect(3)
    assert "skipped 1 damaged line" in result.err and "has no recording" in result.out


def test_a_folder_that_cannot_be_written_fails_the_run(project):
    project.flow("a", get("/echo"))
    project.write("tape/history", "")
    assert "cannot write the recording in tape" in project.run("--record", "tape", "--text").expect(3).out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--replay", "tpae"], '"tpae" is no folder, and there is no history in'),
        (["--replay", ""], '"" is no folder'),
        (["--replay", "flows"], "the folder flows has no steps to replay"),
        (["--replay", "latest", "--record", "tape"], "cannot be used together"),
        (["--record", "tape", "--until", "s"], "needs whole flows"),
        (["--record", ".klaus"], "a folder apart from history"),
        (["--record", "pytest.ini"], "a folder of its own"),
    ],
)
def test_a_mistake_on_the_command_line_sends_nothing(project, options, words):
    project.flow("a", get("/echo", "s"))
    assert words in project.run(*options).expect(1).err
    assert project.api.requests == []


def test_logins_that_two_workers_began_in_one_millisecond_are_told_apart(project):
    with_a_login(project, *"abcd")
    project.pytest(*WAYS["xdist"]).expect(0)
    moment = "2026-01-01T00:00:00.000Z"
    for folder, order in (("history", -1), ("runs", 1)):
        (path,) = (project.folder / ".klaus" / folder).glob("*.jsonl")
        lines = [json.loads(line) for line in path.read_bytes().splitlines()]
        logins = sorted((line for line in lines if line.get("flow") == "_login"), key=lambda line: line["startedAt"])
        for line in logins:
            lines.remove(line)
            line.update({"startedAt": moment}, **({"steps": {"passed": [0]}} if folder == "runs" else {}))
        path.write_text("".join(json.dumps(line) + "\n" for line in [*logins[::order], *lines]), encoding="utf-8")
    project.pytest("--klaus-replay=latest").expect(0)


def test_the_text_of_a_replay_says_which_checks_were_not_made_and_why(project):
    checks = {"body": [{"path": "$.key", "not": {"length": 0}}], "bodyText": {"contains": "{{env.KEY}}"}}
    never = get("/echo", "never", **{"if": "{{ base == '' }}"})
    project.flow("a", post({"key": "{{env.KEY}}"}, check=checks), get("/echo", "next"), never)
    assert "not fully checked" not in project.run("--text", env=SECRET).expect(0).out
    out = project.run("--replay", "latest", "--text").expect(0).out
    assert out.startswith("passed  a") and out.splitlines()[0].endswith("; 1 step skipped as not fully checked")
    assert (
        "not checked in this replay, because a value that they need is masked or cut\n"
        "  a > post\n"
        '    line 12: the "not" check on $.key\n'
        '    line 15: the "contains" check on bodyText\n'
    ) in out


def test_a_moved_flow_keeps_its_recording_beside_another_of_its_name(project):
    for file in ("a", "b"):
        project.yaml(f"flows/{file}.yaml", {"name": "same", "steps": [get(f"/echo?of={file}")]})
    project.run("--record", "tape").expect(0)
    (project.folder / "flows/a.yaml").rename(project.folder / "flows/c.yaml")
    assert project.run("--replay", "tape").expect(0).json["summary"]["passed"] == 2
