"""What an entry of the baseline holds, what passes it, and how `accept` changes it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.features.drift.baseline.accepting import Earlier, Responses, accepted
from pytest_klaus.features.drift.baseline.checking import Baseline
from pytest_klaus.features.drift.baseline.file import baseline_text, read_baseline
from pytest_klaus.features.drift.shapes import answer_shape
from pytest_klaus.flow.config import BaselineSettings
from pytest_klaus.model.records import RecordedEvent, RecordedRequest, RecordedResponse, StepRecord

UUID, MOMENT = "78924ba3-8449-457c-b347-93e66c802f58", "2026-03-01T10:00:00Z"
NAME = "GET /a 200"


def record(body, request=None, **fields):
    sent = RecordedRequest("POST" if request else "GET", "http://api.test/a", body=request)
    return StepRecord(1, "", "", "", "", request=sent, response=RecordedResponse(200, body=body), **fields)


def accept(*bodies, entries=None, others=(), **options):
    responses = Responses()
    for body in bodies:
        responses.add_record(body if isinstance(body, StepRecord) else record(body))
    return accepted(entries or {}, responses, BaselineSettings(**options), lambda: Earlier(set(others)))


def check(entries, body, **options):
    step = body if isinstance(body, StepRecord) else record(body)
    by_entry = Baseline(entries, BaselineSettings(**options)).check(step, answer_shape(step), "")
    return [(change.path.removeprefix("response.body"), change.kind) for found in by_entry.values() for change in found]


def test_the_text():
    items = [{"created_at": MOMENT, "description": None, "tags": []}, {"created_at": MOMENT, "description": "a"}]
    assert baseline_text(accept({"data": items, "count": 2})) == (
        "version: 1\noperations:\n  GET /a 200:\n    $.count: number\n    $.data: array\n    $.data[*]: object\n"
        "    $.data[*].created_at: date-time\n    $.data[*].description: string | null\n"
        "    $.data[*].tags: optional array\n"
    )


@pytest.mark.parametrize(
    ("before", "after", "change", "lines"),
    [
        ({"a": 1, "b": "x"}, {"a": 1}, (".b", "removed"), {"$.a": "number"}),
        (
            [{"a": 1}],
            [{"a": 1}, {}],
            ("[*].a", "removed"),
            {"$": "array", "$[*]": "object", "$[*].a": "optional number"},
        ),
        ({"a": 1}, {"a": "1"}, (".a", "type"), {"$.a": "string"}),
        ({"a": {"b": 1}}, {"a": [1]}, (".a", "type"), {"$.a": "array", "$.a[*]": "number"}),
        ([1], [1, "1"], ("[*]", "type"), {"$": "array", "$[*]": "string | number"}),
        ({"a": MOMENT}, {"a": "2026-03-01"}, (".a", "format"), {"$.a": "date"}),
        ({"a": UUID}, {"a": ""}, (".a", "format"), {"$.a": "string"}),
        ({"a": MOMENT}, {"a": None}, (".a", "null"), {"$.a": "date-time | null"}),
        ({"a": 1}, {"a": 1, "hash": "x"}, (".hash", "added"), {"$.a": "number", "$.hash": "string"}),
        ({"a": 1}, "", ("", "type"), {"$": "empty"}),
        ({"17": {"a": 1}}, {"18": {"a": "1"}}, (".*.a", "type"), {"$.*": "object", "$.*.a": "string"}),
    ],
    ids=str,
)
def test_a_change_fails_and_one_accept_settles_it(before, after, change, lines):
    entries = accept(before)
    assert check(entries, after) == [change]
    assert accept(after, entries=entries) == {NAME: lines}
    assert check({NAME: lines}, after) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([{"a": 1}], []),
        ({"a": "x"}, {"a": MOMENT}),
        ({"a": UUID}, {"a": "***"}),
        ({UUID: 1}, {"17": 2, "tea": 3}),
        ({"xkqjw": 1, "zpvbn": 2}, {"qwxzt": 1}),
        ({name: {"age": 1} for name in ("ada", "bob", "eve", "kim")}, {"cyd": {"age": 3}}),
        ({"users": [{"name": "ada"}], "scores": {"ada": 1}}, {"users": [], "scores": {"bob": 2}}),
        ({"a": [{"b": 1}, {"b": None, "c": 1}]}, {"a": [{"b": 2}]}),
    ],
    ids=str,
)
def test_other_data_passes_and_changes_nothing(before, after):
    entries = accept(before)
    assert (check(entries, after), accept(after, entries=entries)) == ([], entries)


@pytest.mark.parametrize("before", [None, [], {}], ids=str)
def test_a_first_value_passes_and_is_learnt(before):
    after = {"n": 1, "a": [{"b": 1}] if before == [] else {"b": 1}}
    entries = accept({"n": 1, "a": before})
    assert check(entries, after) == []
    assert list(accept(after, entries=entries)[NAME].values())[-2] == "number"


def test_a_run_without_the_operations_other_tests_only_widens():
    entries = accept({"a": 1, "b": 1, "c": UUID})
    assert accept({"a": "1", "c": MOMENT, "d": 1}, entries=entries, others=[NAME])[NAME] == {
        "$.a": "string | number",
        "$.b": "optional number",
        "$.c": "UUID | date-time",
        "$.d": "optional number",
    }


def test_settings():
    entries, after = accept({"a": 1, "b": [{"meta": {"c": 1}}]}), {"a": 1, "b": [{"meta": 2}], "new": 1}
    assert check(entries, after, allow_added=True) == [(".b[*].meta", "type")]
    assert check(entries, after, ignore=["$..meta", "new"]) == []
    assert accept(after, entries=entries, ignore=["$.b[*].meta", "$.new"]) == entries


def test_procedures_streams_and_services_have_their_own_entries():
    events = [RecordedEvent(event="added", data='{"id": 1}'), RecordedEvent(data='{"type": "ping"}')]
    steps = [
        record({}, {"query": "query Teas($n: Int) { teas { id } }"}),
        record({}, {"query": "{ prices { id } }"}),
        record({}, {"jsonrpc": "2.0", "method": "tools/list"}),
        record(None, events=events, route="GET /events"),
        record({"a": 1}, route="GET /health/{id}", service="baseUrl"),
        record({"b": 1}, route="GET /health/{id}", service="billingUrl"),
    ]
    entries = accept(*steps)
    assert sorted(entries) == [
        *("GET /events 200 added", "GET /events 200 ping"),
        *("GET /health/{id} 200 at baseUrl", "GET /health/{id} 200 at billingUrl"),
        *("POST /a 200 Teas", "POST /a 200 prices", "POST /a 200 tools/list"),
    ]
    assert check(entries, record({"b": 1}, route="GET /health/{name}", service="billingUrl")) == []
    assert accept(steps[-1], entries=entries) == entries


KEYS = st.sampled_from(["a", "b", "17", "a b", "null", "é", "a.b", '"', "#", "*", "\n", "\x85", "x" * 1100, "a-b", ""])
BODIES = st.recursive(
    st.sampled_from([None, 1, True, "", "x", UUID, MOMENT, "***"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@settings(max_examples=300)
@given(st.lists(BODIES, min_size=1, max_size=3), st.lists(BODIES, min_size=1, max_size=3), st.booleans())
def test_what_was_accepted_passes_is_read_back_and_is_accepted_again_unchanged(tmp_path, first, second, widens):
    entries = accept(*second, entries=accept(*first), others=[NAME] if widens else [])
    (path := tmp_path / "b.yaml").write_text(baseline_text(entries), encoding="utf-8")
    assert read_baseline(path) == entries
    assert [check(entries, body) for body in second] == [[]] * len(second)
    assert accept(*second, entries=entries) == entries


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("version: 1\n<<<<<<< HEAD\n", 2, "merge conflict"),
        ("version: 2\n", 1, "version is 2"),
        ("", 1, 'no "version"'),
        ("version: 1\noperation: {}\n", 2, "unknown key"),
        ("version: 1\noperations:\n  GET /a:\n", 3, "is no operation"),
        ("version: 1\noperations:\n  GET /a 200:\n    a.b: string\n", 4, "is no path"),
        ("version: 1\noperations:\n  GET /a 200:\n    $.a: strng\n", 4, "is no type"),
        ("version: 1\noperations:\n  GET /a 200:\n    $.a: string\n    $.a: number\n", 5, "$.a"),
        ("version: 1\noperations: [1]\n", 2, "a mapping is expected"),
    ],
)
def test_a_bad_file_is_an_error_with_its_place(tmp_path, text, line, words):
    (path := tmp_path / "b.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(DefinitionError) as raised:
        read_baseline(path)
    (problem,) = raised.value.problems
    assert problem.place.line == line and words in problem.message


@pytest.mark.parametrize(
    "names",
    [
        "billing shipping",
        "Billing Shipping",
        "line1 line2",
        "address_line_1 address_line_2",
        "ipv4 ipv6",
        "sha256",
        "isIPv6Only s3KeyId",
    ],
)
@pytest.mark.parametrize("value", [1, {"city": "Oslo", "zip": "0150"}], ids=["numbers", "objects"])
def test_a_few_members_of_one_shape_are_no_map(names, value):
    *others, last = names.split()
    entries = accept(dict.fromkeys(names.split(), value))
    assert check(entries, dict.fromkeys(others, value)) == [(f".{last}", "removed")]


@pytest.mark.parametrize("names", ["pKmTwUSD1DQ", "x7Qa-Lp0Rk pKmTwUSD1DQ wgnsaBBtrqs"])
def test_short_tokens_are_the_keys_of_a_map(names):
    assert accept(dict.fromkeys(names.split(), 1)) == {NAME: {"$.*": "number"}}


def test_random_keys_that_passed_for_names_fail_no_later_run():
    entries = accept({"by": dict.fromkeys(["dduhbrymom", "funyvfucto", "kpygugaspy", "ruskkkedyb"], 1)})
    assert "$.by.funyvfucto" in entries[NAME]
    later = ["hncnwdzauo", "mngjmmqsal", "pwksomlydh", "wbpxiwvrvp"]
    assert check(entries, {"by": dict.fromkeys(later, 1)}) == []
    assert (".by.funyvfucto", "removed") in check(entries, {"by": dict.fromkeys(later, "1")})
    assert accept({"by": dict.fromkeys(later, 1)}, entries=entries) == {NAME: {"$.by": "object", "$.by.*": "number"}}


def test_renamed_members_are_no_map():
    entries = accept({"first_name": "a", "last_name": "b"})
    assert (".first_name", "removed") in check(entries, {"firstName": "a", "lastName": "b"})
    entries = accept({"firstName": "a", "lastName": "b"}, entries=entries)
    assert entries == {NAME: {"$.firstName": "string", "$.lastName": "string"}}
