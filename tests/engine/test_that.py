import hashlib

import pytest

from tests.support.project import get

BODY = '{"total":3,"items":[1,2]}'
ON_HTTP = {
    "response.status == 200": True,
    "response.headers['Content-Type'] == 'application/json'": True,
    "response.body.items | length == response.body.total": False,
    "total == before + 1": True,
    "total == before": False,
    f"response.size == {len(BODY)} and response.text[0] == '{{'": True,
    f"response.sha256 == '{hashlib.sha256(BODY.encode()).hexdigest()}'": True,
    "all == [1, 2]": True,
}


def that(*conditions):
    return {"that": [f"{{{{ {condition} }}}}" for condition in conditions]}


def test_it_sees_variables_captures_and_the_response(flows):
    step = get(f"/reply?body={BODY}", check=that(*ON_HTTP), capture={"total": "$.total"}, collect={"all": "$.items[*]"})
    flows.flow("a", step, vars={"before": 2, "total": 0})
    assert flows.run() == {"a": "failed"}
    results = flows.lines()[0]["assertions"]
    assert {result["expected"]: result["ok"] for result in results} == ON_HTTP
    assert (results[4]["kind"], results[4]["actual"]) == ("that", {"total": 3, "before": 2})
    assert results[4]["message"] == "total == before: false; total is 3, before is 2"


def test_it_sees_events_and_messages(flows):
    events = get('/events?data={"n":1}&data=two', check=that("response.events[0].data.n == 1"), sse={})
    ws = {"url": "{{ws}}/socket", "send": [{"n": 1}], "maxMessages": 1}
    flows.flow("a", events, {"name": "ws", "ws": ws, "assert": that("response.messages == [{'n': 1}]")})
    assert flows.run() == {"a": "passed"}


def test_a_step_may_be_conditions_alone(flows):
    flows.flow("a", {"name": "each", "forEach": [1, 2], "assert": that("item < limit")}, vars={"limit": 2})
    assert flows.run() == {"a": "failed"}
    assert [(line["kind"], line["status"], "request" in line) for line in flows.lines()] == [
        ("check", "passed", False),
        ("check", "failed", False),
    ]


def test_a_capture_that_missed_is_reported_and_not_read_from_an_earlier_step(flows):
    second = get("/echo", "second", capture={"n": "$.count"}, check=that("n == 1"))
    flows.flow("a", get("/count", capture={"n": "$.count"}), second)
    assert flows.run() == {"a": "error"}
    assert (flows.errors()["second"][:18], flows.steps()["second"]["assertions"]) == ('cannot capture "n"', [])


def test_polling_can_be_given_up_on_a_condition(flows):
    retry = {"count": 9, "intervalMs": 0, "abortIf": that("response.body.count == 2")}
    flows.flow("a", get("/count", check=that("response.body.count > 5"), retry=retry))
    assert (flows.run(), len(flows.api.paths)) == ({"a": "failed"}, 2)


@pytest.mark.parametrize("condition", ["n", "n + 1", "typo == 1", "response.status == 200"])
def test_anything_but_true_or_false_is_never_a_pass(flows, condition):
    flows.flow("a", {"name": "check", "assert": that(condition)}, vars={"n": 1})
    assert flows.problems() or flows.run() == {"a": "error"}


@pytest.mark.parametrize(
    "step, words",
    [
        ({"assert": {"that": ["n == 1"]}}, "a condition is one expression in braces"),
        ({"assert": {"that": ["{{n}} == 1"]}}, "a condition is one expression in braces"),
        ({"assert": {"that": []}}, '"that" is empty'),
        ({"assert": that("n == 1") | {"status": 200}}, '"status" cannot apply to a step that sends nothing'),
        ({"assert": that("n == 1"), "capture": {"a": "$"}}, '"capture" cannot apply to a step that sends nothing'),
        ({"assert": {"status": 200}}, "a step needs one of request"),
    ],
    ids=str,
)
def test_a_mistake_is_found_at_load_time(flows, step, words):
    flows.flow("a", {"name": "check"} | step)
    assert words in flows.problems()
