import re

import pytest

from tests.support.project import get


@pytest.mark.parametrize(
    "command, stream",
    [
        ("pytest --klaus-show -q", "out"),
        ("pytest --klaus-show --klaus-jobs=2", "out"),
        ("pytest --klaus-show -p xdist -n2", "out"),
        ("pytest_klaus run --show --text", "out"),
        ("pytest_klaus run --show", "err"),
    ],
)
def test_show_prints_each_flows_steps_together_without_credentials(project, command, stream):
    project.api.documents["/document"] = lambda _: {"id": 7, "accessToken": "clear-token"}
    for name in "ab":
        login = get("/document", "login", capture={"id": "$.id", "key": "$.accessToken"})
        use = get("/echo/{{key}}/{{env.PIN}}", "use", request={"headers": {"Cookie": "sid=clear-cookie"}})
        project.flow(name, login, get("/reply?ms=30", "pause"), use)
    result = project.python("-m", *command.split(), env={"PIN": "clear-pin"}).expect(0)
    text = getattr(result, stream)
    assert re.findall(r'(?m)^(?:--- \w|step "\w+": passed)', text)[1:4] == [
        f'step "{name}": passed' for name in ("login", "pause", "use")
    ]
    assert text.count("captures  id = 7") == text.count("/echo/***/***\n") == 2
    assert "clear-" not in result.text and (stream == "out" or result.json["status"] == "passed")


@pytest.mark.parametrize("options", [[], ["--jobs=2"], ["--", "-p", "xdist", "-n1"]], ids=str)
def test_until_skips_what_follows_except_cleanup(project, options):
    project.flow("_login", get("/echo/1", "order"), get("/echo/2", "later"))
    steps = get("/echo/3", "order"), get("/echo/never", "pay"), get("/echo/4", "tidy", always=True)
    project.flow("a", *steps, needs=["_login.yaml"])
    project.run("--until=order", *options).expect(0)
    assert project.api.paths == [f"/echo/{number}" for number in "1234"]
    assert project.steps()["pay"]["skipReason"] == 'the flow was to run until "order"'


@pytest.mark.parametrize("options", [[], ["--", "-p", "xdist", "-n1"]], ids=str)
def test_until_with_a_name_that_no_flow_has_sends_nothing(project, options):
    project.flow("a", get("/echo", "order"))
    result = project.run("--until=ordre", *options)
    assert (bool(result.code), 'did you mean "order"?' in result.err, project.api.paths) == (True, True, [])
