"""history.maxBodyBytes, and the limit on an assertion's `actual`."""

import hashlib
import json
import re

import jsonschema
import pytest

from tests.support.project import get
from tests.support.stored import line, store

LONG = "begin " + "x" * 3000 + " end"


def longest_text(value):
    if isinstance(value, dict | list):
        children = [v for k, v in value.items() if k != "url"] if isinstance(value, dict) else value
        return max(map(longest_text, children), default=0)
    return len(value) if isinstance(value, str) else 0


def posting(name, body=LONG, **keys):
    return get("/mirror", name, request={"method": "POST", "body": body}, continueOnError=True, **keys)


def changes(project, *options):
    steps = project.klaus("diff", *options).json["steps"]
    return [found["path"] for step in steps for found in step["differences"]]


def test_the_limit_holds_for_each_value_wherever_a_record_goes(project):
    project.config(history={"maxBodyBytes": 100})
    project.write(
        "conftest.py",
        """
        import json
        def pytest_klaus_step(record):
            with open("hook.jsonl", "a", encoding="utf-8") as file:
                print(json.dumps(record), file=file)
        """,
    )
    wordy = {"body": [{"path": "$.a", "equals": "y" * 110}]}
    streams = {"continueOnError": True, "request": {"query": {"data": [LONG, "short"]}}}
    project.flow(
        "a",
        posting("text", check={"status": 200, "bodyText": {"equals": LONG + "!"}}),
        posting("wordy", {"a": "z" * 110}, check=wordy),
        posting("error", check={"bodyText": {"contains": "end"}}, capture={"a": "$.a"}),
        get("/events", "events", sse={}, check={"events": [{"index": 0, "equals": "no"}]}, **streams),
        get(f"/reply?status=500&body={LONG}", "no stream", 200, sse={}, continueOnError=True),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [LONG], "until": {"contains": "end"}}},
    )
    printed = project.run().expect(3).json["flows"][0]["steps"]
    hooked = [json.loads(text) for text in project.read("hook.jsonl").splitlines()]
    steps = project.steps()
    assert [longest_text(records) for records in (steps, hooked, printed)] == [100, 100, 100]

    status, text = steps["text"]["assertions"]
    assert status == {"ok": True, "kind": "status", "expected": 200, "actual": 200, "message": status["message"]}
    assert (text["actualSize"], text["actualStart"], text["expectedSize"]) == (len(LONG), LONG[:100], len(LONG) + 1)
    assert not {"actual", "expected"} & text.keys()
    assert steps["wordy"]["assertions"][0]["messageSize"] > 220
    digest = hashlib.sha256(LONG.encode()).hexdigest()
    cut = {"dataSize": len(LONG), "dataStart": LONG[:100], "dataSha256": digest}
    assert steps["events"]["events"] == [cut, {"data": "short"}]
    assert (steps["no stream"]["response"]["textSha256"], steps["error"]["response"]["bodySha256"]) == (digest, digest)
    validator = jsonschema.Draft202012Validator(project.klaus("schema", "--target", "history").json)
    assert [error for record in steps.values() for error in validator.iter_errors(record)] == []

    failure = project.pytest().expect(1).out
    assert f'got "{"z" * 110}"' in failure and '+ actual   "...xxxxxxxxxxxxxxxx end"' in failure
    note = "3,010 bytes, of which history keeps the start"
    for step in ("text", "events", "no stream"):
        shown = project.klaus("history", "show", "--step", step, "--text").expect(0).out
        assert re.search(rf"{note}\)[\s|]+begin x", shown)
    page = project.klaus("history", "export", "--format", "html").expect(0).out
    assert f'{LONG[:100]}...</code> <span class="muted">{note}' in page and ">nothing<" not in page
    entries = project.klaus("history", "export", "--format", "har").expect(0).json["log"]["entries"]
    assert note in entries[0]["request"]["comment"] and note in entries[4]["response"]["content"]["comment"]
    assert entries[3]["response"]["content"]["text"] == f"data: {LONG[:100]}\n\ndata: short\n\n"


def test_without_a_limit_a_large_body_is_stored_once(flows):
    document = {"items": [{"id": number, "key": "the-secret"} for number in range(5000)], "few": ["a" * 1000] * 5}
    flows.api.documents["/document"] = lambda _: document
    body = [{"path": "$.items", "includes": {"id": 7}}, {"path": "$.few", "includes": "a" * 1000}]
    flows.flow("a", get("/document?{{env.KEY}}", check={"bodyText": {"contains": "few"}, "body": body}))
    assert flows.run(os_variables={"KEY": "the-secret"}) == {"a": "passed"}
    (stored,) = flows.lines()
    items, few, text = stored["assertions"]
    assert len(stored["response"]["body"]["items"]) == 5000 and flows.stored[0].count('"id":4999') == 1
    assert items["actualStart"].startswith('[{"id":0,"key":"***"},') and "actual" not in items
    assert (len(text["actualStart"]), text["actualSize"]) == (1024, len(json.dumps(document)) - 5000 * 7)
    assert few["actual"] == document["few"] and "actualSize" not in few


def test_a_tiny_limit_keeps_numbers_and_whole_characters(flows):
    flows.config(history={"maxBodyBytes": 2})
    flows.flow("a", posting("s", "aé", check={"status": 200}))
    flows.run()
    (stored,) = flows.lines()
    assert (stored["response"]["bodyStart"], stored["assertions"][0]["actual"]) == ("a", 200)


def test_a_change_past_the_cut_shows(project):
    project.config(history={"maxBodyBytes": 100})
    # Failure text hides this header's value and history does not, which must not make the two hashes differ.
    request = {"headers": {"Authorization": "Bearer literal-token"}}
    project.flow("a", get("/document", "read", "{{wanted}}", request=request))

    def run(ending, wanted):
        project.api.documents["/document"] = lambda _: ["literal-token", LONG, ending]
        return project.pytest(f"--klaus-var=wanted={wanted}").out

    run("a", 200)
    assert "(the response is the same" in run("a", 201)
    assert changes(project) == ["status"]
    failure = run("b", 201)
    assert "response.body: changed, but history keeps only its start" in failure and "literal-token" not in failure
    assert (changes(project), changes(project, "--ignore-path=$")) == (["response.bodySha256"], [])


def cut(run, text, keep, with_hash=True):
    response = {"status": 200, "headers": {}, "bodySize": len(text), "bodyStart": text[:keep]}
    digest = {"bodySha256": hashlib.sha256(text.encode()).hexdigest()} if with_hash else {}
    return line(run, response=response | digest)


@pytest.mark.parametrize(
    "lines, expected",
    [
        ([line(1, body=LONG), cut(2, LONG, 100)], []),
        ([cut(1, LONG, 10, with_hash=False), cut(2, LONG, 100)], []),
        ([line(1, body=LONG), cut(2, LONG + "!", 100)], ["response.bodySize", "response.bodySha256"]),
        ([cut(1, LONG, 9), cut(2, LONG.title(), 9)], ["response.bodyStart", "response.bodySha256"]),
        ([cut(run, f"{LONG}{run}", 100) for run in range(1, 5)], []),
        (
            [line(run, events=[{"dataSize": 9, "dataStart": "a", "dataSha256": str(run)}] * run) for run in (1, 2)],
            ["events[0].dataSha256", "events[1]"],
        ),
    ],
    ids=["limit set", "older line", "longer", "other start", "noise", "events"],
)
def test_cut_values_compare_with_whole_ones_and_each_other(project, lines, expected):
    store(project, lines)
    assert changes(project) == expected
