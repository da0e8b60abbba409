import json

import pytest


def test_it_is_a_run_of_one_step(project):
    project.yaml("environments/local.yaml", {"baseUrl": project.api.url})
    project.write("body.json", '{"price": 19.90, "who": "{{who}}"}')
    options = "-e", "local", "--var", "who=ada", "-H", "X-Api-Key: {{env.KEY}}", "--query", "a=1", "--query", "a=b c"
    result = project.klaus("req", "post", "{{baseUrl}}/echo", *options, "--body", "@body.json", env={"KEY": "zq-key"})
    (line,), (sent,) = project.lines(), project.api.requests
    assert (result.expect(0).json, line["flow"], line["step"], "file" in line) == (line, "(single)", "request", False)
    assert (sent.raw_path, sent.headers["X-Api-Key"]) == ("/echo?a=1&a=b%20c", "zq-key")
    assert project.api.bodies == [b'{"price":19.90,"who":"ada"}'] and "zq-" not in result.text
    assert [(run["runId"], run["status"]) for run in project.klaus("history", "runs").json] == [
        (line["runId"], "passed")
    ]


def test_any_response_is_fine_and_none_is_not(project):
    url = f"{project.api.url}/reply?status=500&body=down"
    assert "response  500 in" in project.klaus("req", "GET", url, "--text", "--no-history").expect(0).out
    assert not (project.folder / ".klaus").exists()
    assert "timed out" in project.klaus("req", "GET", f"{url}&ms=5000", "--timeout", "50").expect(3).err
    assert list(project.errors()) == ["request"]


def test_the_guards_apply(project):
    project.yaml("live.yaml", {"$protected": "readonly"})
    assert "readonly" in project.klaus("req", "POST", project.api.url, "--env-file", "live.yaml").expect(3).err
    project.config(guard={"allowedHosts": ["api.test"]})
    assert "allowedHosts" in project.klaus("req", "GET", project.api.url).expect(3).err
    assert not project.api.requests


def test_text_needs_its_type(project):
    arguments = "req", "POST", f"{project.api.url}/echo", "--body", "<a/>"
    assert "--body is not JSON" in project.klaus(*arguments).expect(1).err
    project.klaus(*arguments, "-H", "Content-Type: text/xml").expect(0)
    project.klaus(*arguments[:-1], '{"n": {{n}} }', "--var", "n=5").expect(0)
    assert project.api.bodies == [b"<a/>", b'{"n": 5 }']


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["GET", "api.test"], "the URL must start with"),
        (["GET", "http://127.0.0.1:1", "-H", "zq-secret"], "--header: write it as NAME:VALUE"),
        (["GET", "http://127.0.0.1:1", "-H", "a b: zq-secret"], "not a valid header name"),
    ],
)
def test_bad_arguments(project, arguments, words):
    said = project.klaus("req", *arguments).expect(1).err
    assert words in said and "zq-" not in said


def test_json_that_yaml_would_read_differently_is_sent_as_it_is(project):
    body = {"s": ["a\x85b", "a\u2028 b", "\x7f", "1e3", "no", " a\n b\n\n", "\t\n"], "k" * 1100: 1, "<<": {"7": None}}
    project.klaus("req", "POST", f"{project.api.url}/echo", "--body", json.dumps(body)).expect(0)
    assert [json.loads(sent) for sent in project.api.bodies] == [body]
