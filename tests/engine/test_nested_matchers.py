"""`not`, the matchers on lists, `closeTo` and dates: wherever matchers may stand, and inside each other."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_klaus.base.values import json_equal
from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.language.matchers.table import MATCHERS
from tests.support.project import get

BODY = {
    "n": 1.1,
    "word": "tea",
    "none": None,
    "empty": [],
    "at": "2026-03-01T12:00:00+02:00",
    "fine": "2026-03-01T10:00:00.000000002Z",
    "naive": "2026-03-01 10:00:00",
    "day": "2026-03-01",
    "clock": "09:30",
    "times": ["2026-03-01T12:00:00+02:00", "2026-03-01T11:00:00Z", "2026-03-01T11:00:00.5Z"],
    "names": ["apple", "Banana"],
    "mixed": [1, "a"],
    "alike": [1, True, "1", [1], [True], {"a": 1}, {"a": True}, None, 0, False, [], {}],
    "twins": [{"a": 2, "b": 1}, 5, {"b": 1, "a": 2.0}],
    "items": [
        {"id": 2, "status": "open", "lines": [{"qty": 1}, {"qty": 2}]},
        {"id": 10, "status": "open", "lines": [{"qty": 3}]},
        {"id": 11, "status": "deleted", "lines": [{"qty": 4}, {"qty": 0}]},
    ],
}
HEADERS = [
    ("Vary", "Accept, Origin"),
    ("Link", '</a,b>; title="x, y", </c>'),
    ("Set-Cookie", "a=1; Expires=Wed, 01 Jan 2098 00:00:00 GMT; HttpOnly"),
    ("Set-Cookie", "b=2; HttpOnly"),
    ("X-Sizes", "9, 10"),
    ("X-Version", "1.10"),
    ("Last-Modified", "Sun, 01 Mar 2026 10:00:00 GMT"),
]
EVENTS = ["plain", "[1,2,3]", '{"state":"ready","ids":[3,2]}', "2026-03-01", "1.5"]

HOLD = """
body: {path: $.word, not: {equals: coffee}}
body: {path: $.word, not: {contains: t, length: 9}}
body: {path: $.word, not: {not: {equals: tea}}}
body: {path: $.none, not: {type: string}}
body: {path: $.empty, not: {includes: 1}}
body: {path: $.empty, not: {any: {equals: 1}}}
body: {path: "$.empty[*].id", not: {includes: 1}, length: {min: 0}}
body: {path: "$.items[*].id", not: {includes: "{{seven}}"}}
body: {path: "$.items[*].id", not: {equals: [2]}}
body: {path: $.items, not: {any: {path: $.error, exists: true}}}
body: {path: $.items, not: {each: {path: $.status, equals: open}}}
body: {path: $.items, each: {path: id, gt: 1, not: {equals: "{{seven}}"}}}
body: {path: $.items, each: {path: $.lines, any: {path: $.qty, gt: 1}}}
body: {path: $.items, each: {path: "$.lines[*].qty", unique: true}}
body: {path: $.items, any: {includes: {status: deleted}}}
body: {path: $.mixed, any: {gt: 0}}
body: {path: $.empty, each: {gt: 0}, sorted: asc, unique: true, length: {max: 5}}
body: {path: "$.items[*].id", sorted: asc, unique: true, not: {sorted: desc}}
body: {path: "$.items[*].status", sorted: desc, not: {unique: true}}
body: {path: $.times, sorted: asc}
body: {path: $.alike, unique: true}
body: {path: $.n, closeTo: {value: 1, within: 0.1}}
body: {path: $.n, closeTo: {value: 1.10, within: 0}}
body: {path: $.at, gte: 2026-03-01T10:00:00Z, lte: "2026-03-01t05:00-0500", gt: 2026-03-01, lt: "{{newDate}}"}
body: {path: $.fine, gt: 2026-03-01T10:00:00.000000001Z, lt: 2026-03-01T10:00:00.00000001Z}
body: {path: $.naive, gte: 2026-03-01T10:00:00Z, lte: 2026-03-01T10:00:00.000Z}
body: {path: $.day, gt: 2026-02-28, lte: 2026-03-01}
body: {path: $.clock, gt: "09:29:59.9", lt: "10:00"}
headers: {name: vary, any: {equals: Origin}, each: {not: {equals: Cookie}}, sorted: asc, unique: true, length: 14}
headers: {name: vary, not: {any: {equals: Accept-Language}}}
headers: {name: link, each: {regex: ^<}}
headers: {name: set-cookie, each: {contains: HttpOnly}}
headers: {name: x-sizes, sorted: asc, each: {gt: 8}}
headers: {name: x-version, not: {equals: 1.1}, closeTo: {value: 1, within: 0.5}}
headers: {name: last-modified, gte: 2026-03-01T10:00:00Z, lt: 2026-03-02}
bodyText: {not: {contains: password}}
events: {index: 0, not: {type: object}}
events: {sorted: asc, each: {type: integer}}
events: {path: $.ids, sorted: desc, not: {includes: 1}}
events: {gt: 2026-02-01}
events: {closeTo: {value: 1, within: 0.5}}
""".strip().split("\n")
# Each with what its message must say.
FAIL = """
body: {path: $.word, not: {equals: tea}} => $.word: expected not "tea", got "tea"
body: {path: $.word, not: {contains: t, length: 3}} => expected not all of (text containing "t" and length 3), got "tea"
body: {path: $.wrod, not: {equals: tea}} => got nothing ($ has n, word,
body: {path: $.items, not: {gt: 1}} => (gt compares numbers, and this is an array
body: {path: $.items, not: {not: {gt: 1}}} => (gt compares numbers, and this is an array
body: {path: $.word, not: {includes: x}} => for a substring, use contains
body: {path: "$.items[*].id", not: {includes: 10}} => expected it not to include 10, got [2,10,11]
body: {path: "$.empty[*].id", not: {includes: 1}} => ($.empty has 0 items; nothing matches the path; if that may be, add
body: {path: $.empty, not: {each: {gt: 0}}} => that leaves each nothing to check
body: {path: $.items, not: {any: {path: $.staus, equals: x}}} => no item has $.staus; in item 0, $ has id, status,
body: {path: $.items, not: {each: {path: $.staus, equals: x}}} => no item has $.staus
body: {path: $.items, not: {any: {path: $.status, gt: 1}}} => (item 0: gt compares numbers, and this is text
body: {path: $.items, not: {any: {path: $.id, equals: 10}}} => 10 at $.id in no item, got a match in item 1 (of 3 items)
body: {path: $.mixed, not: {sorted: desc}} => item 0 is a number but item 1 is text
body: {path: $.items, each: {path: $.status, not: {equals: open}}} => got "open" in item 0, "open" in item 1 (2 of 3
body: {path: $.items, each: {path: $.lines, each: {path: $.qty, gt: 0}}} => 0 in item 1 (1 of 2 items failed) in item 2
body: {path: $.alike, each: {type: "null"}} => type boolean in item 1, type string in item 2 (11 of 12 items failed)
body: {path: $.empty, each: {gt: 0}} => (that leaves each nothing to check; if that may be, add length: {min: 0})
body: {path: "$.empty[*].id", unique: true} => that leaves unique nothing to check
body: {path: $.empty, sorted: asc} => that leaves sorted nothing to check
body: {path: $.empty, any: {gt: 0}, length: 0} => expected more than 0 in some item, got no items
body: {path: $.nope, each: {gt: 0}} => got nothing
body: {path: $, each: {exists: true}} => this is an object; for its members, end the path with .*
body: {path: $.word, unique: true} => unique looks at the items of an array, and this is text
body: {path: $.items, any: {path: $.id, gt: 2, lt: 10}} => 2 in item 0, 10 in item 1, 11 in item 2 (no match in 3 items)
body: {path: "$.items[*].id", sorted: desc} => expected items in descending order, got 2 in item 0, 10 in item 1
body: {path: $.times, sorted: desc} => out of order
body: {path: $.names, sorted: asc} => capitals come before all small letters
body: {path: $.items, sorted: asc} => item 0 is an object; let the path pick one member
body: {path: $.twins, unique: true} => got {"a":2,"b":1} in item 0, {"b":1,"a":2.0} in item 2 (a repeat)
body: {path: $.n, closeTo: {value: 1, within: 0.09}} => expected within 0.09 of 1, got 1.1
body: {path: $.n, closeTo: {value: 1e999999999, within: 1}} => got 1.1
body: {path: $.word, not: {closeTo: {value: 1, within: 1}}} => closeTo compares numbers, and this is text
body: {path: $.at, gt: 2026-03-01T10:00:00Z} => expected later than "2026-03-01T10:00:00Z", got "2026-03-01T12
body: {path: $.at, lte: 2026-03-01} => expected no later than
body: {path: $.at, gt: 5} => this is a date, and gt was given a number
body: {path: $.n, lt: 2026-03-01} => lt was given a date, and this is a number
body: {path: $.word, not: {gt: 2026-03-01}} => this is text that is no ISO date
body: {path: $.clock, lt: 2026-03-01} => this is a time of day
headers: {name: x-none, not: {equals: a}} => got nothing
headers: {name: vary, not: {any: {equals: Origin}}} => got "Accept, Origin" (of 2 items: item 1)
headers: {name: set-cookie, each: {contains: Expires}} => (1 of 2 items failed: item 1)
headers: {name: x-version, not: {equals: 1.10}} => expected not "1.10"
bodyText: {not: {regex: t.a}} => expected no match for "t.a"
events: {index: 1, not: {includes: 2}} => expected it not to include 2
events: {index: 0, each: {exists: true}} => and this is text
events: {index: 9, not: {equals: a}} => event 9: expected not "a", got nothing
events: {path: $.typo, not: {equals: a}} => none of 5 events matches
""".strip().split("\n")
FAIL = dict(line.split(" => ") for line in FAIL)


def block(line):
    key, entry = line.split(": ", 1)
    return f"{{{key}: {entry if key == 'bodyText' else f'[{entry}]'}}}"


def step(line):
    query = {"body": json.dumps(BODY)} | {name: [v for key, v in HEADERS if key == name] for name, _ in HEADERS}
    fields = get("/reply", line, request={"query": query}, continueOnError=True)
    if line.startswith("events"):
        fields |= get("/events", line, request={"query": {"data": EVENTS}}, sse={})
    return f"- {json.dumps(fields)[:-1]}, assert: {block(line)}}}\n"


def write(flows, *lines):
    flows.write("flows/a.yaml", ("name: a\nsteps:\n" + "".join(map(step, lines))).encode())


@pytest.fixture(scope="module")
def steps(shared_flows):
    write(shared_flows, *HOLD, *FAIL)
    shared_flows.run(variables={"seven": "7"})
    return shared_flows.steps()


@pytest.mark.parametrize("line", HOLD)
def test_holds(steps, line):
    assert steps[line]["status"] == "passed", steps[line]["assertions"]


@pytest.mark.parametrize("line", FAIL)
def test_fails_and_says_why(steps, line):
    assert steps[line]["status"] == "failed"
    (message,) = [result["message"] for result in steps[line]["assertions"] if not result["ok"]]
    assert FAIL[line] in message


def test_the_record_has_the_nested_matchers_but_not_the_list_again(steps):
    (result,) = steps["body: {path: $.items, each: {path: $.status, not: {equals: open}}}"]["assertions"]
    assert (result["kind"], result["expected"]) == ("body.each", {"path": "$.status", "not": {"equals": "open"}})
    assert result["actual"] == {"items": 3, "at": [0, 1]}


MISTAKES = """
body: {path: $, not: {}} => this entry has no matcher
body: {path: $, each: {path: $.a}} => this entry has no matcher
body: {path: $, any: {each: {not: {}}}} => this entry has no matcher
body: {path: $, not: 5} => "not" must be a mapping, not 5
body: {path: $, not: {path: $.a, equals: 1}} => it belongs beside "not"
body: {path: $, not: {exists: true}} => write exists: false in place of it
body: {path: "$.a[*].b", not: {equals: x}} => write each: {not: ...}
body: {path: "$[?(@.id == {{id}})].b", not: {oneOf: [x, y]}} => write each: {not: ...}
body: {path: $, each: {path: $..b, not: {regex: ^x}}} => write each: {not: ...}
body: {path: $, each: {equls: 1}} => did you mean "equals"?
body: {path: $, each: {path: "$[", equals: 1}} => invalid JSONPath
body: {path: $, each: {path: "@.a", equals: 1}} => start it with $, which in each and any is the item
body: {path: $, each: {not: {regex: (}}} => invalid regex
body: {path: $, each: {length: {min: 2, max: 1}}} => "min" is greater than "max"
body: {path: $, sorted: true} => "sorted" must be asc or desc, not true
body: {path: $, unique: false} => write not: {unique: true}
body: {path: $, closeTo: {value: 1}} => "closeTo" lacks "within"
body: {path: $, closeTo: {value: 1, within: -1}} => "within" must be 0 or more
body: {path: $, gt: 2026-02-30} => "gt" must be a number, a date or a template
body: {path: $, gt: 01/02/2026} => write a date as 2026-01-31T09:00:00Z
bodyText: {not: {unique: true}} => "unique" needs a list, and "bodyText" is one text
headers: {name: a, each: {path: $.a, equals: 1}} => unknown key "path"
body: {path: $, notEquals: 1} => write not: {equals: ...}
body: {path: $, not_equal: 1} => write not: {equals: ...}
body: {path: $, each: {ne: 1}} => write not: {equals: ...}
body: {path: $, doesNotContain: a} => write not: {contains: ...}
body: {path: $, excludes: 1} => write not: {includes: ...}
body: {path: $, noneOf: [1]} => write not: {oneOf: ...}
body: {path: $, notExists: true} => write exists: false
body: {path: $, notEmpty: true} => write length: {min: 1}
body: {path: $, every: {gt: 1}} => did you mean "each"?
body: {path: $, uniqe: true} => did you mean "unique"?
""".strip().split("\n")


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_one_problem_with_its_line(flows, mistake):
    line, said = mistake.split(" => ")
    flows.write(
        "flows/a.yaml", f"name: a\nsteps:\n- name: a\n  assert: {block(line)}\n  request: {get('/')['request']}"
    )
    problems = flows.problems()
    assert said in problems and problems.startswith("flows/a.yaml:4:") and problems.count("flows/a.yaml:") == 1


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('body: {path: "$.items[*].id", not: {equals: "{{word}}"}}', "would judge the list and not the matches"),
        ('body: {path: $.word, not: {contains: "{{empty}}"}}', "came out empty"),
        ('body: {path: $.empty, length: 0, each: {equals: "{{typo}}"}}', 'unknown variable "typo"'),
        ('body: {path: $.at, gt: "{{word}}"}', "did not come out as a number or an ISO date"),
    ],
)
def test_a_template_that_leaves_nothing_to_check_is_an_error(flows, line, said):
    write(flows, line)
    assert flows.run(variables={"word": "tea", "empty": ""}) == {"a": "error"}
    assert said in flows.errors()[line]


def test_until_expect_and_messages_take_them(flows):
    ready = {"path": "$.jobs", "each": {"not": {"equals": "busy"}}}
    said = ['{"jobs":[]}', '{"jobs":["busy","done"]}', '{"jobs":["done"]}', "more"]
    ws = {"url": "{{ws}}/socket", "script": [*({"send": text} for text in said), {"expect": ready}]}
    flows.flow(
        "a",
        get("/events", "until", request={"query": {"data": said}}, sse={"until": ready}),
        {"name": "expect", "ws": ws, "assert": {"messages": [{"index": 1, "path": "$.jobs", "sorted": "asc"}]}},
        get("/events", "never", request={"query": {"data": said[:2]}}, sse={"until": ready}),
    )
    flows.run()
    steps = flows.steps()
    assert flows.statuses() == {"until": "passed", "expect": "passed", "never": "failed"}
    assert (len(steps["until"]["events"]), steps["expect"]["response"]["body"]) == (3, said[:3])
    assert 'not "busy" in each item at $.jobs did not come' in steps["never"]["assertions"][0]["message"]


def test_no_piece_of_a_masked_header_is_quoted(flows):
    flows.config(mask={"headers": ["x-keys"]})
    entry = {"name": "x-keys", "each": {"length": 9}, "unique": True, "not": {"any": {"length": 2}}}
    flows.flow("a", get("/reply", request={"query": {"X-Keys": "{{a}}"}}, check={"headers": [entry]}))
    assert flows.run(variables={"a": "qz, qz"}) == {"a": "failed"}
    assert "qz" not in str(flows.lines()[0]["assertions"])


def test_a_long_list(flows):
    flows.api.documents["/document"] = lambda _: [{"id": n, "tags": [n % 7]} for n in [*range(50_000), 49_999]]
    flows.flow("a", get("/document", check={"body": [{"path": "$", "each": {"path": "id", "lt": 9}, "unique": True}]}))
    flows.run()
    assert [result["actual"]["at"] for result in flows.lines()[0]["assertions"]] == [[9, 10, 11], [49_999, 50_000]]


SCALARS = st.sampled_from([0, 1, 1.0, True, False, None, "", "1"])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from("ab"), v))


@given(st.lists(VALUES, min_size=1, max_size=5))
def test_unique_agrees_with_equals(items):
    (unique,) = MATCHERS.entry({"unique": True}, None).expectations
    assert unique.judge(items).ok != any(json_equal(a, b) for i, a in enumerate(items) for b in items[:i])


def test_the_editor_schema_follows_the_nesting():
    def is_valid(entry):
        flow = {"name": "a", "steps": [get("/", check={"body": [{"path": "$"} | entry]})]}
        return jsonschema.Draft202012Validator(editor_schema("flow")).is_valid(flow)

    assert is_valid({"each": {"path": "$.a", "not": {"any": {"closeTo": {"value": "{{n}}", "within": 0.5}}}}})
    assert not is_valid({"each": {"not": {"equls": 1}}}) and not is_valid({"sorted": "up"})
