"""What is drift and what is not."""

import json

import pytest

from pytest_klaus.compare.text_formats import is_id
from tests.support.project import get
from tests.support.stored import line, store

UUID = "78924ba3-8449-457c-b347-93e66c802f58"
PUSH, ISSUE = {"type": "push", "payload": {"ref": "main"}}, {"type": "issue", "payload": 7}
QUIET = {
    "a new member of some items": [[{"a": 1}], [{"a": 1}, {"a": 1, "b": 2}]],
    "whole and fractional numbers": [{"a": 1}, {"a": 1.50}],
    "lengths": [[{"a": 1}], [], [{"a": 1}, {"a": 2}]],
    "null, where it has been before": [{"a": None}, {"a": {"b": 1}}, {"a": None}],
    "null in some items": [[1], [1, None]],
    "random names": [{"xkqjw": 1, "zpvbn": 2}, {"qwxzt": 1, "jjkvb": 2}],
    "a new item without a member": [[{"a": 1, "b": 1}], [{"a": 1, "b": 1}, {"a": 2}], [{"a": 2}]],
    "a new item with an empty note": [["so"], ["so", ""], [""]],
    "a member that comes and goes": [[{"a": 1}, {"a": 1, "b": 1}], [{"a": 1}], [{"a": 1, "b": 1}]],
    "free text that looks like a date once": [["soon"], ["2026-03-01"], ["later"]],
    "precision and zone": [["2026-03-01T10:00:00Z"], ["2026-03-01T10:00:00.123+01:00"]],
    "items of other sorts": [[PUSH], [ISSUE], [PUSH], [PUSH, ISSUE]],
    "a cell that was null": [[[1, None]], [[1, "a"]]],
    "short lists of one type": [[["a", "2026-03-01"]], [["2026-03-01", "a"]]],
    "numbered keys": [{"user1": 1, "user2": 2}, {"user2": 2}],
    "an entry under its own name": [{"tea": {"slug": "tea"}}, {"milk": {"slug": "milk"}}],
    "a map that grows large": [{"a" * n: 1 for n in range(1, size)} for size in (150, 250, 150)],
}


@pytest.mark.parametrize("name", QUIET)
def test_no_drift(drifting, name):
    assert not any(drifting.answers(*QUIET[name]))


@pytest.mark.parametrize(
    "bodies, expected",
    [
        ([{"a": None}, {"a": 1}, {"a": None}, {"a": "1"}], ["body.a: number to string"]),
        ([{"a": UUID}, {"a": None}], ["body.a: string to null"]),
        ([{"id": 1}, {"id": 1, "hashed_password": "x1"}], ["body.hashed_password: added"]),
        ([[{"a": 1, "b": 1}], [], [{"a": 1}]], ["body[*].b: removed"]),
        ([[[1, "a", 2]], [[1, "a", "2"], [2, "b", "3"]]], ["body[*][2]: number to string"]),
        ([{"a": 1}, {"a": True}], ["body.a: number to boolean"]),
        ([{"a": None, "b": 1}, {"b": 1}], ["body.a: removed"]),
        ([{"data": {"a": 1, "b": 1}}, {"result": {"a": 1, "b": 1}}], ["body.data: removed", "body.result: added"]),
        ([{"a": {"b": 1, "c": 1}}, {"a": [1]}], ["body.a: object to array"]),
        ([{"city": "a", "line1": "a", "line2": "a"}, {"city": "a", "line1": "a"}], ["body.line2: removed"]),
        ([[PUSH], [{"payload": {"ref": "main"}}]], ["body[*].type: removed"]),
        ([{"a b": UUID}, {"a b": ""}], ['body["a b"]: UUID to empty']),
        ([{"b\ud800": 1, "a": 1}, {"b\ud800": 1}], ["body.a: removed"]),
        ([{"p95": 1, "max": 1, "min": 1}, {"p95": 1, "max": 1}], ["body.min: removed"]),
    ],
    ids=ascii,
)
def test_drift(drifting, bodies, expected):
    assert drifting.answers(*bodies) == [*[[]] * (len(bodies) - 1), expected]


def test_keys_that_are_ids():
    ids = [
        "17",
        UUID,
        "2026-03-01",
        "u17",
        "order-17",
        "cus_9s6XKzkNRiz8i3",
        "ada@x.test",
        "/a",
        "deadbeef",
        "aXbYcZqRtWuP",
    ]
    names = [
        "id",
        "_id",
        "$ref",
        "@type",
        "address2",
        "sha256",
        "ipv4",
        "content-type",
        "createdByUserId",
        "名前",
        "oauth2Url",
    ]
    assert [key for key in ids + names if is_id(key)] == ids


def test_a_place_that_keeps_changing_falls_silent_until_it_has_settled(drifting):
    found = drifting.answers(*({"a": a} for a in (1, "1", 1, "1", 1, *[1] * 9, "1")))
    assert [len(drift) for drift in found] == [0, 1, 1, *[0] * 11, 1]


def test_a_map_of_names_falls_silent(drifting):
    found = drifting.answers(*({name: 1} for name in ("ada", "bob", "cyd", "dee", "eve")))
    assert found[0] + found[3] + found[4] == []


def test_with_another_class_of_status_the_body_is_not_compared(drifting):
    drifting.flow("a", get("/reply?status={{status}}&body={{body}}", "read"))
    drifting.run(variables={"status": "200", "body": '{"a":1}'})
    assert drifting.run(variables={"status": "404", "body": '{"error":1}'}) == ["read: status: 200 to 404"]
    assert drifting.run(variables={"status": "200", "body": "<html>"}) == [
        "read: status: 404 to 200",
        "read: body: object to string",
    ]


BEFORE, AFTER = {"id": 1}, {"id": "1"}
RETYPED = ["body.id: number to string"]


@pytest.mark.parametrize(
    "edit, is_edit",
    [
        (("?v=1", "?v=2"), True),
        (("A: b", "A: c"), True),
        (("page: 1", "page: 2"), True),
        (("row: 1", "row: 2"), True),
        (("{A: b, C: d}", "{C: 'd',  A: b}  # tidied"), False),
        (("status: 200", "status: 2xx"), False),
        (("unused: 1", "unused: 2"), False),
    ],
    ids=str,
)
def test_an_edited_request_starts_anew(drifting, edit, is_edit):
    flow = """
        name: a
        vars: {page: 1, unused: 1}
        data: [{row: 1}]
        steps:
          - name: read
            request:
              method: GET
              url: "{{base}}/document?v=1&{{page}}"
              headers: {A: b, C: d}
            assert: {status: 200}
        """
    drifting.write("flows/a.yaml", flow)
    drifting.answers(BEFORE, BEFORE)
    drifting.write("flows/a.yaml", flow.replace(*edit))
    assert drifting.answers(AFTER, {}) == [[] if is_edit else RETYPED, ["body.id: removed"]]


def test_the_requests_hash_says_nothing_of_a_password(drifting):
    for password in ("first-password", "other-password"):
        drifting.flow("a", get("/echo", request={"auth": {"basic": {"username": "ada", "password": password}}}))
        drifting.run()
    assert len({found["requestHash"] for found in drifting.lines()}) == 1


def test_a_line_without_hashes_counts_as_unedited(drifting):
    store(drifting, [line(1, flow="a", body=BEFORE)])
    assert drifting.answers(AFTER) == [RETYPED]


def test_a_body_that_such_a_line_lacks_is_not_compared(drifting):
    store(drifting, [line(1, flow="a", response={"status": 200, "headers": {}, "bodySize": 99, "bodyStart": "[1"})])
    assert drifting.answers(AFTER) == [[]]


def test_other_environments_failures_and_namesakes_do_not_count(drifting):
    drifting.write("elsewhere.yaml", "")
    others = [{"env": "other"}, {"status": "failed"}, {"file": "elsewhere.yaml"}, {"iteration": 1}, {"param": "p"}]
    store(drifting, [line(run, flow="a", body=BEFORE) | fields for run, fields in enumerate(others)])
    assert drifting.answers(AFTER) == [[]]


def test_a_moved_file_keeps_its_past(drifting):
    drifting.answers(BEFORE)
    drifting.write("flows/new/a.yaml", drifting.read("flows/a.yaml"))
    (drifting.folder / "flows/a.yaml").unlink()
    assert drifting.answers(AFTER, AFTER) == [RETYPED, []]


def test_masking_is_no_change_and_hides_no_change_of_type(drifting):
    def run(body, *secrets):
        names = {f"s{number}": secret for number, secret in enumerate(secrets)}
        drifting.config(secrets=list(names))
        drifting.flow("a", get("/document", "read"), get("/events?data={{event}}", "listen", sse={}))
        drifting.api.documents["/document"] = lambda _: body
        return drifting.run(variables=names | {"event": json.dumps(body, separators=(",", ":"))})

    body = {"id": 5512349, "ref": UUID, "latest": {"on": True}, "pin": "4321"}
    assert run(body) + run(body, "1234", "8449", "test", "4321", "true") + run(body) == []
    assert run(body | {"id": "5512349"}, "1234") == [
        "read: body.id: number to string",
        "listen: events[*].data.id: number to string",
    ]


def test_each_data_row_has_its_own_past(drifting):
    drifting.flow("a", get("/document/{{name}}", "read"), data=[{"name": "x"}, {"name": "y"}])
    drifting.api.documents |= {"/document/x": lambda _: BEFORE, "/document/y": lambda _: AFTER}
    assert drifting.run() + drifting.run() == []
    drifting.api.documents["/document/x"] = lambda _: AFTER
    assert drifting.run() == ["read: body.id: number to string"]


def test_a_call_and_an_inner_flow(drifting):
    drifting.yaml("inner.yaml", {"name": "inner", "steps": [{"name": "ask", "call": "ask"}]})
    drifting.flow("a", {"name": "outer", "flow": "../inner.yaml", "with": {"n": 1}})
    drifting.run(fixtures={"ask": lambda: BEFORE})
    assert drifting.run(fixtures={"ask": lambda: AFTER}) == ["outer / ask: body.id: number to string"]
    drifting.flow("a", {"name": "outer", "flow": "../inner.yaml", "with": {"n": 2}})
    assert drifting.run(fixtures={"ask": lambda: BEFORE}) == []


def test_only_the_last_attempt_of_a_retried_step_counts(drifting):
    drifting.flow(
        "a",
        get(
            "/document", "read", check={"body": [{"path": "$.id", "exists": True}]}, retry={"count": 2, "intervalMs": 0}
        ),
    )
    drifting.api.documents["/document"] = lambda number: {"state": "queued"} if number % 2 else BEFORE
    assert drifting.run() + drifting.run() == []


class TestLoops:
    @pytest.fixture(params=["alone", "around a flow", "within a flow"])
    def looping(self, request, drifting):
        read, loop = get("/reply?body={{item}}", "read"), {"forEach": "{{items}}"}
        drifting.yaml("inner.yaml", {"name": "inner", "steps": [read | (loop if "within" in request.param else {})]})
        outer = {"name": "outer", "flow": "../inner.yaml"} | (loop if "around" in request.param else {})
        drifting.flow("a", read | loop if request.param == "alone" else outer, get("/echo", "next"))

        def run(*bodies, mode="warn"):
            found = drifting.run(mode, fixtures={"items": [json.dumps(body) for body in bodies]})
            return [text.partition("read: ")[2] for text in found]

        return run

    def test_items_may_come_in_any_order(self, looping):
        full, plain = {"id": 1, "due": 1}, {"id": 2}
        assert looping(full) + looping(plain, full) + looping(full, plain, plain) + looping(plain) == []
        assert looping(AFTER, AFTER) == RETYPED

    def test_a_failure_stays_until_it_is_accepted(self, looping, drifting):
        looping(BEFORE, BEFORE)
        for _ in range(2):
            assert looping(AFTER, AFTER, mode="fail") == RETYPED
            assert drifting.outcomes == {"failed"} and drifting.statuses()["next"] == "passed"
        assert looping(AFTER) == RETYPED
        assert looping(AFTER, mode="fail") == [] and drifting.outcomes == {"passed"}

    def test_a_written_list_names_its_passes(self, drifting):
        drifting.flow("a", get("/document/{{item}}", "read", forEach=["users", "teams", "orders"]))

        def run(*bodies):
            for name, body in zip(("users", "teams", "orders"), bodies, strict=True):
                drifting.api.documents[f"/document/{name}"] = lambda _, body=body: body
            drifting.run()
            return [(drift.loop, drift.path) for drift in drifting.executions[0].drift]

        run({"id": 1, "email": "a"}, {"id": 1}, {"id": "1"})
        assert run({"id": "1"}, {"id": "1"}, {"id": "1"}) == [(1, "response.body.email"), (None, "response.body.id")]

    def test_a_loop_longer_than_what_is_read_at_once(self, drifting):
        drifting.flow("a", {"name": "ask", "call": "ask", "with": {"n": "{{item}}"}, "forEach": "{{items}}"})
        first = {"ask": lambda n: {"text": "x" * 2**16} | ({"due": 1} if n else {}), "items": list(range(30))}
        drifting.run(fixtures=first)
        assert drifting.run(fixtures=first | {"items": [0]}) == []


class TestDamage:
    @pytest.fixture
    def accepted(self, drifting):
        drifting.answers(BEFORE, AFTER)
        (path,) = (drifting.folder / ".klaus/history").iterdir()
        return path

    @pytest.mark.parametrize(
        "damage",
        [
            lambda data: data[:-60],
            lambda data: data.replace(b'{"id":"1"}', b"[]"),
            lambda data: data.replace(b'"response":{', b'"response":5,"x":{'),
            lambda data: data.replace(b'"shapeHash":"', b'"shape":{"body":5},"shapeHash":"0'),
            lambda data: data.decode().encode("utf-16"),
            lambda data: bytes(range(256)) + b"\n" + data + b"[" * 10**5,
        ],
    )
    def test_it_fails_nothing(self, drifting, accepted, damage):
        assert damage(accepted.read_bytes()) != accepted.read_bytes()
        accepted.write_bytes(damage(accepted.read_bytes()))
        assert drifting.answers({"id": "2"}, mode="fail") == [[]] and drifting.outcomes == {"passed"}

    def test_that_of_other_lines_hides_nothing(self, drifting, accepted):
        accepted.write_bytes(accepted.read_bytes() + b'\x00\xff\n{"v":1,"flow":"a","step":"other","sta')
        assert drifting.answers({}, mode="fail") == [["body.id: removed"]] and drifting.outcomes == {"failed"}


def test_a_pass_is_found_behind_long_lines_and_in_an_earlier_file(drifting):
    filler = [line(run, "other", body="x" * size) for run, size in enumerate((10, 2**21, 2**19, 10), 2)]
    store(drifting, [line(1, flow="a", body=BEFORE), *filler, line(5000, "other")])
    assert drifting.answers(AFTER) == [RETYPED]
