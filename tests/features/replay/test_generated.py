"""What a line keeps of newUuid and the like."""

from urllib.parse import parse_qsl

from tests.support.project import get


def test_values_are_filed_under_their_variable_or_generator(flows):
    flows.yaml("_inner.yaml", {"name": "i", "vars": {"deep": "{{newUuid}}"}, "steps": [get("/echo?d={{deep}}", "in")]})
    first = get("/echo?a={{newUuid}}&b={{own}}&c={{title}}&t={{newTimestamp}}", "first", vars={"own": "{{newUuid}}"})
    flows.flow("a", first, {"name": "outer", "flow": "../_inner.yaml"}, get("/echo"), vars={"title": "{{newUuid}}"})
    assert flows.run() == {"a": "passed"}
    sent = dict(pair for path in flows.api.paths for pair in parse_qsl(path.partition("?")[2]))
    assert {name: line.get("generated") for name, line in flows.steps().items()} == {
        "first": {
            "vars.title": [sent["c"]],
            "own": [sent["b"]],
            "newUuid": [sent["a"]],
            "newTimestamp": [int(sent["t"])],
        },
        "outer / in": None,
        "outer": {"vars.deep": [sent["d"]]},
        "/echo": None,
    }


def test_a_retried_step_keeps_those_of_its_last_attempt(flows):
    check = {"body": [{"path": "$.count", "equals": 3}]}
    flows.flow("a", get("/count?{{newUuid}}", "poll", check=check, retry={"count": 5, "intervalMs": 0}))
    flows.run()
    assert flows.steps()["poll"]["generated"] == {"newUuid": [flows.api.paths[2].partition("?")[2]]}


def test_a_background_step_keeps_its_own(flows):
    check = {"events": [{"not": {"equals": "{{newUuid}}"}}]}
    flows.flow("a", get("/events?data=1", "listen", background=True, sse={}, check=check), get("/echo", "act"))
    assert flows.run() == {"a": "passed"}
    assert list(flows.steps()["listen"]["generated"]) == ["newUuid"]
    assert "generated" not in flows.steps()["act"]


def test_the_makings_of_a_secret_are_hidden(flows):
    auth = {"auth": {"basic": {"username": "ada", "password": "pw-{{newUuid}}"}}}
    flows.flow("a", get("/reply", "s", request=auth), vars={"key": "{{ newUuid | sha256 }}"}, secrets=["key"])
    flows.run()
    assert flows.steps()["s"]["generated"] == {"vars.key": ["***"], "newUuid": ["***"]}
