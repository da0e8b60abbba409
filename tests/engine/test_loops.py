import pytest

from tests.support.project import failing, get


def iterations(flows):
    return [(line["step"], line.get("loop"), line["status"]) for line in flows.all_lines()]


def test_for_each_gives_a_line_for_each_item_with_its_type(flows):
    body = {"method": "POST", "body": {"id": "{{row.id | typed}}"}}
    flows.flow(
        "a",
        get('/reply?body=[{"id":1},{"id":2.50}]', "list", capture={"rows": "$"}),
        get("/mirror", "each", forEach="{{rows}}", request=body, capture={"last": "$.id"}, **{"as": "row"}),
        get("/echo/{{item}}/{{last}}", "written", forEach=["x", "{{rows.0.id}}"]),
    )
    assert flows.run() == {"a": "passed"}
    assert [loop for _, loop, _ in iterations(flows)] == [None, 1, 2, 1, 2]
    assert (flows.api.bodies[1:3], flows.api.paths[3:]) == (
        [b'{"id":1}', b'{"id":2.50}'],
        ["/echo/x/2.5", "/echo/1/2.5"],
    )


@pytest.mark.parametrize("keys, made", [({}, 2), ({"continueOnError": True}, 3), ({"always": True}, 3)], ids=str)
def test_a_failing_iteration_ends_the_loop_unless_told_otherwise(flows, keys, made):
    each = get("/reply?status={{item}}", "each", 200, forEach=[200, 500, 200], **keys)
    flows.flow("a", each, get("/echo", "then", always=True, **{"if": "steps.each.status == failed"}))
    assert flows.run() == {"a": "failed"}
    expected = [("each", 1, "passed"), ("each", 2, "failed"), ("each", 3, "passed")]
    assert iterations(flows) == [*expected[:made], ("then", None, "passed")]


def test_a_loop_without_iterations_is_a_skipped_step_and_an_empty_collection(flows):
    flows.flow(
        "a",
        failing("none", forEach="{{empty}}", collect={"ids": "$.id"}),
        failing("never", **{"while": "{{more}}"}),
        get("/echo/{{ids}}", "after"),
        vars={"empty": [], "more": False},
    )
    assert flows.run() == {"a": "passed"}
    assert [line.get("skipReason") for line in flows.lines()] == [
        "the list of forEach is empty",
        "the condition is false: {{more}}",
        None,
    ]
    assert flows.api.paths == ["/echo/%5B%5D"]


def test_while_follows_a_cursor_and_collects_every_page(flows):
    pages = {1: ([1, 2], 2), 2: ([3], 3), 3: ([], None)}
    for number, (ids, after) in pages.items():
        flows.api.documents[f"/document/{number}"] = lambda _, ids=ids, after=after: {
            "items": [{"id": item} for item in ids],
            "next": after,
        }
    page = get("/document/{{next}}", "page", capture={"next": "$.next"}, **{"while": "{{ next != null }}"})
    page["collect"] = {"ids": "$.items[*].id", "cursors": "$.next", "statuses": {"status": True}}
    send = {"method": "POST", "body": ["{{ids | typed}}", "{{cursors | typed}}", "{{statuses | typed}}"]}
    flows.flow("a", page, get("/mirror", request=send), vars={"next": 1})
    assert flows.run() == {"a": "passed"}
    assert flows.api.bodies[-1] == b"[[1,2,3],[2,3,null],[200,200,200]]"


def test_a_misspelt_path_collects_nothing_in_silence(flows):
    flows.flow("a", get('/reply?body=[{"id":1}]', "each", forEach=[1], collect={"ids": "$[*].idd"}))
    flows.run()
    assert flows.errors()["each"].startswith('cannot collect "ids": nothing in the body matches')


@pytest.mark.parametrize("keys", [{}, {"continueOnError": True}], ids=str)
def test_a_while_that_would_pass_its_limit_is_an_error(flows, keys):
    flows.flow("a", get("/echo", "spin", maxLoops=3, **{"while": "{{more}}"}, **keys), vars={"more": True})
    assert (flows.run(), len(flows.api.paths)) == ({"a": "error"}, 3)
    assert flows.errors() == {"spin": "{{more}} still holds after 3 iterations; if it should, raise maxLoops"}


def test_a_while_may_use_all_its_iterations(flows):
    spin = get("/count", "spin", maxLoops=3, capture={"n": "$.count"}, **{"while": "{{ n < 3 }}"})
    flows.flow("a", spin, vars={"n": 0})
    assert (flows.run(), len(flows.api.paths)) == ({"a": "passed"}, 3)


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"forEach": "{{text}}"}, "must give a list, but gave string; for JSON text, add | fromjson"),
        ({"forEach": "{{unknown}}"}, 'unknown variable "unknown"'),
        ({"while": "{{text}}"}, "true or false"),
        ({"if": "{{text}}"}, "true or false"),
        ({"vars": {"a": "{{unknown}}"}}, 'cannot set the variable "a": unknown variable'),
    ],
    ids=str,
)
def test_what_cannot_be_evaluated_is_one_error(flows, keys, words):
    flows.flow("a", get("/echo", "step", continueOnError=True, **keys), vars={"text": "[1]"})
    assert flows.run() == {"a": "error"}
    (line,) = flows.all_lines()
    assert (words in line["error"], flows.api.paths) == (True, []), line


def test_a_condition_on_the_item_picks_iterations(flows):
    rows = [{"id": 1, "open": True}, {"id": 2, "open": False}, {"id": 3, "open": True}]
    flows.flow("a", get("/echo/{{item.id}}", "each", forEach=rows, **{"if": "{{item.open}}"}))
    assert (flows.run(), flows.api.paths) == ({"a": "passed"}, ["/echo/1", "/echo/3"])
    assert iterations(flows)[1] == ("each", 2, "skipped")


def test_each_iteration_is_retried_and_collects_once(flows):
    check = {"body": [{"path": "$.count", "equals": 2}]}
    each = get("/count/{{item}}", "each", check=check, forEach=["a", "b"], collect={"n": "$.count"})
    flows.flow("a", each | {"retry": {"count": 1, "intervalMs": 0}}, get("/echo?{{n}}"))
    assert (flows.run(), flows.api.requests[-1].query_string) == ({"a": "passed"}, "[2,2]")


def test_cleanup_deletes_what_was_collected_before_the_failure(flows):
    make = get("/reply?status={{item}}&body={{item}}", "make", 201, forEach=[201, 500, 201], collect={"ids": "$"})
    flows.flow("a", make, get("/echo/{{item}}", "tidy", forEach="{{ids}}", always=True))
    flows.flow("b", failing(), make, get("/echo/{{item}}", "never", forEach="{{ids}}", always=True))
    flows.run()
    assert flows.api.paths[2:4] == ["/echo/201", "/echo/500"]
    assert flows.steps()["never"]["skipReason"] == '"ids" was never captured'


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"forEach": [1], "while": "{{a}}"}, 'cannot have both "forEach" and "while"'),
        ({"as": "id"}, '"as" needs "forEach" beside it'),
        ({"forEach": [1], "maxLoops": 5}, '"maxLoops" needs "while" beside it'),
        ({"with": {"a": 1}}, '"with" needs "flow"'),
        ({"forEach": "ids"}, '"forEach" must give a list'),
        ({"while": "next != null"}, "a condition is one expression in braces"),
        ({"forEach": [1], "as": "newUuid"}, "is a built-in name"),
        ({"vars": {"env.A": 1}}, "is a built-in name"),
        ({"capture": {"a": "$.a"}, "collect": {"a": "$.a"}}, '"a" is captured too'),
        ({"collect": {"a": "$.["}}, "invalid JSONPath"),
        ({"collect": {"a": {"received": "$"}}}, "cannot apply to an HTTP step"),
    ],
    ids=str,
)
def test_a_mistake_is_found_at_load_time(flows, keys, words):
    flows.flow("a", get("/echo", **keys))
    assert words in flows.problems()


def test_numbers_of_a_step_may_be_templates(flows):
    poll = get("/count/{{item}}", check={"body": [{"path": "$.count", "equals": 3}]}, forEach=[2, 1])
    flows.flow("a", poll | {"retry": {"count": "{{item}}", "intervalMs": 0}})
    flows.flow(
        "b", get("/echo", "spin", maxLoops="{{limit}}", **{"while": "{{more}}"}), vars={"more": True, "limit": 2}
    )
    flows.run()
    assert [(line["attempts"], line["status"]) for line in flows.lines()[:2]] == [(3, "passed"), (2, "failed")]
    assert "after 2 iterations" in flows.errors()["spin"]


def test_cleanup_that_only_asks_about_a_capture_still_runs(flows):
    tidy = get("/echo/{{ id | default('none') }}", "tidy", always=True)
    flows.flow("a", failing(), get("/count", capture={"id": "$.count"}), tidy)
    flows.run()
    assert flows.api.paths[-1] == "/echo/none"
