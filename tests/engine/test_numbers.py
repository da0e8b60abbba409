"""A number keeps its value and its digits, wherever it comes from and wherever it goes."""

import copy
import json
import operator
import pickle
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_klaus.base.values import ABSENT, compact, indented, parse_json, plain_text
from tests.support.project import get

NUMBERS = st.one_of(
    st.from_regex(r"-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25}0{0,3})?([eE][-+]?[0-9]{1,2})?", fullmatch=True),
    st.from_regex(r"-?(0|[1-9][0-9]{0,7})\.[0-9]{0,7}0", fullmatch=True),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
).filter(lambda text: text != "-0")
CLOSE = "1000.00000000000001"


def reply(body, name="get", **keys):
    return get("/reply", name, request={"query": {"body": body}}, **keys)


def post(body, name="post", **keys):
    return get("/mirror", name, request={"method": "POST", "body": body}, **keys)


def as_spelt(line):
    return json.loads(line, parse_float=str, parse_int=str)


def test_a_captured_number_equals_a_header_or_a_text_with_the_same_digits(flows):
    check = {"headers": [{"name": "X-Total", "equals": "{{total}}"}], "bodyText": {"equals": "{{total}}"}}
    again = get("/reply", "again", request={"query": {"body": "12.50", "X-Total": "12.50"}}, check=check)
    flows.flow("a", reply('{"total": 12.50}', capture={"total": "$.total"}), again)
    flows.run()
    assert [result["ok"] for result in flows.steps()["again"]["assertions"]] == [True, True]


@given(NUMBERS)
@example("1e-400")
@example("-1.5E+400")
@example("-0.0")
@example("9007199254740993.0")
@example("1e23")
@settings(max_examples=100)
def test_any_number_goes_from_response_to_capture_to_request_to_history(shared_flows, number):
    flows = shared_flows
    flows.stored.clear()
    checks = [
        {"path": f"$[?(@.n == {number})]", "length": 1},
        {"path": "$[?(@.n == {{n}})]", "length": 1},
        {"path": "$[0].n", "equals": "{{n}}", "gte": "{{n}}", "lte": "{{n}}"},
    ]
    flows.flow(
        "a",
        reply(f'{{"n": {number}}}', capture={"n": "$.n"}),
        post([{"n": "{{n | typed}}", "text": "{{n}}"}], check={"body": checks}),
    )
    assert flows.run() == {"a": "passed"}, flows.stored
    (sent,), (got, posted) = as_spelt(flows.api.bodies[-1]), map(as_spelt, flows.stored)
    assert sent["n"] == number and Decimal(sent["text"]) == Decimal(number)
    assert got["response"]["body"] == {"n": number}
    assert posted["request"]["body"] == posted["response"]["body"] == [sent]


@given(NUMBERS, NUMBERS, st.sampled_from(["", "0", "00000000000000000001"]))
@example("1e23", "100000000000000000000000", "")
@example("9007199254740993.0", "9007199254740993", "")
@settings(max_examples=300)
def test_numbers_compare_by_their_digits(one, other, tail):
    neighbour = format(Decimal(one), "f")
    for texts in ((one, other), (other, one), (one, neighbour + tail if "." in neighbour else neighbour)):
        left, right = map(parse_json, texts)
        for compare in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge):
            assert compare(left, right) == compare(*map(Decimal, texts))
        assert left != right or hash(left) == hash(right)


@pytest.mark.parametrize(
    ("body", "entry", "status"),
    [
        ('[{"id":1736184243098437392}]', "path: '$[?(@.id == 1736184243098437392)]', exists: false", "failed"),
        ('[{"id":1736184243098437376}]', "path: '$[?(@.id == 1736184243098437392)]', exists: true", "failed"),
        (f"[{CLOSE}]", "path: '$[?(@ > 1000)]', length: 1", "passed"),
        (f"[{CLOSE}]", "path: '$[?(@ == 1000.00000000000002)]', exists: true", "failed"),
        (CLOSE, "path: $, equals: 1000.00000000000002", "failed"),
        (CLOSE, "path: $, oneOf: [1000]", "failed"),
        (f"[{CLOSE}]", "path: $, includes: 1000.0", "failed"),
        (CLOSE, "path: $, type: integer", "failed"),
        (CLOSE, f"path: $, equals: {CLOSE}0, gt: 1000, lt: '1000.00000000000002', contains: {CLOSE}", "passed"),
        ("1e23", "path: $, equals: 100000000000000000000000, type: integer", "passed"),
        ('{"a":12.50}', """path: $, equals: {a: 12.5}, contains: '"a":12.5}'""", "passed"),
        ("1e400", "path: $, equals: 10e399, gt: 1e399, lt: 1e401, type: integer", "passed"),
        ("2.00", "path: $, regex: ^2$, type: integer", "passed"),
    ],
)
def test_checks(flows, body, entry, status):
    flows.write(
        "flows/a.yaml",
        f"""
        name: a
        steps:
          - name: get
            request: {{method: GET, url: "{{{{base}}}}/reply", query: {{body: '{body}'}}}}
            assert: {{body: [{{{entry}}}]}}
        """,
    )
    assert flows.run() == {"a": status}


@pytest.mark.parametrize("suffix", ["json", "yml"])
@pytest.mark.parametrize(
    ("body", "schema", "status"),
    [
        (CLOSE, '{"const": 1000.00000000000002}', "failed"),
        (CLOSE, '{"enum": [1000, 1000.0]}', "failed"),
        (CLOSE, '{"maximum": 1000}', "failed"),
        (CLOSE, '{"type": "integer"}', "failed"),
        (CLOSE, '{"multipleOf": 0.01}', "failed"),
        (CLOSE, '{"type": "number", "exclusiveMinimum": 1000.0, "exclusiveMaximum": 1000.00000000000002}', "passed"),
        (f"[{CLOSE}, 1000.0]", '{"uniqueItems": true}', "passed"),
        ("[12.50, 12.5]", '{"uniqueItems": true}', "failed"),
        ("45.00", '{"type": "integer", "const": 45, "multipleOf": 0.50}', "passed"),
        ("9007199254740993", '{"maximum": 9007199254740993.0, "minimum": 9.007199254740993e15}', "passed"),
    ],
)
def test_schemas(flows, body, schema, status, suffix):
    flows.write(f"flows/schema.{suffix}", schema)
    flows.flow("a", reply(body, check={"bodySchema": f"schema.{suffix}"}))
    assert flows.run() == {"a": status}


def test_what_yaml_spells_is_sent_as_json_spells_it(flows):
    body = "[45.00, 45.0, 1E5, .50, +1.10, 01.10, 1., 0x10, 0.1000000000000000000001]"
    flows.write(
        "flows/a.yaml", f"name: a\nsteps: [{{name: a, request: {{method: POST, url: '{{{{base}}}}', body: {body}}}}}]"
    )
    flows.run()
    sent = "[45.00,45.0,1E5,0.50,1.10,1.10,1,16,0.1000000000000000000001]"
    assert flows.api.bodies == [sent.encode()] and f'"body":{sent}' in flows.stored[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", f"a,b\n45.00,{CLOSE}\n"),
        ("rows.json", f'[{{"a": 45.00, "b": {CLOSE}}}]'),
        ("rows.yml", f"- {{a: 45.00, b: {CLOSE}}}"),
    ],
)
def test_data_rows(flows, name, content):
    flows.write(f"flows/{name}", content)
    flows.flow("a", post(["{{a | number}}", "{{b | number}}"]), data=name)
    flows.run()
    assert flows.api.bodies == [f"[45.00,{CLOSE}]".encode()]


def test_a_message_has_its_digits_and_a_parameter_is_text(flows):
    flows.flow(
        "a",
        reply("45.00", capture={"n": "$"}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": ["{{n | typed}}", ["{{n | typed}}"]], "maxMessages": 2}},
        get("/", request={"query": {"n": "{{n | typed}}"}}),
    )
    flows.run()
    assert flows.steps()["ws"]["response"]["body"] == ["45.00", "[45.00]"]
    assert flows.api.paths[-1] == "/?n=45"


def test_a_fixtures_float_is_the_number_that_python_prints(flows):
    flows.flow("a", reply(str(10**23), check={"body": [{"path": "$", "equals": "{{n}}"}]}))
    assert flows.run(fixtures={"n": 1e23}) == {"a": "passed"}


def test_as_text_a_number_has_its_fewest_digits(flows):
    flows.flow(
        "a",
        reply(f'{{"price":12.50,"all":[2.0,1e3,{CLOSE}]}}', capture={"price": "$.price", "all": "$.all"}),
        post("{{price}} {{all}} {{price | base64}}", **{"if": "captures.price == 12.5"}),
    )
    flows.run()
    assert flows.api.bodies[1].decode() == f"12.5 [2,1000,{CLOSE}] MTIuNQ=="


@pytest.mark.parametrize("source", ["capture", "variable", "os"])
@pytest.mark.parametrize("secret", ["98765.4320", "9.8765432E4", "98765.432"])
def test_a_secret_number_is_masked_in_any_spelling(flows, source, secret):
    echo = "[98765.432,98765.43200,9.8765432e4,987654320e-4,0.98765432E+5]"
    name = "env.PIN" if source == "os" else "pin"
    flows.flow(
        "a",
        reply(secret, "first", capture={"pin": "$"} if source == "capture" else {}),
        post([f"{{{{{name} | number}}}}"]),
        reply(echo, check={"body": [{"path": "$", "equals": 1}], "bodyText": {"equals": "x"}}),
        secrets=["pin"],
    )
    flows.run(variables={"pin": secret} if source == "variable" else {}, os_variables={"PIN": secret})
    assert flows.steps()["get"]["response"]["body"] == ["***"] * 5
    assert flows.steps()["post"]["request"]["body"] == ["***"]
    assert "8765" not in json.dumps([[line["response"]["body"], line["assertions"]] for line in flows.lines()])


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        ("87654321", "8.7654321E7"),
        ("-87654321", "-8.7654321e+7"),
        ("0.00008765", "8.765e-05"),
        ("8.765e-9", "0.000000008765"),
        ("8765.0000000000000000010", "8.765000000000000000001e3"),
        ("87650000000000000000000000", "8.765e25"),
    ],
)
def test_an_exponent_hides_no_secret(flows, secret, echo):
    body = f'[{echo},"it is {echo}."]'.encode().hex()
    flows.flow("a", get(f"/reply?hex={body}", check={"body": [{"path": "$[0]", "gt": 1e99}]}), secrets=["pin"])
    flows.run(variables={"pin": secret})
    (line,) = flows.lines()
    assert "765" not in compact([line["response"]["body"], line["assertions"]])


def test_digits_survive_copies_layout_and_a_lone_surrogate():
    text = r'{"b":[45.00,{},"\ud800"],"\udc00":1E5}'
    value = parse_json(text)
    assert compact(value) == compact(copy.deepcopy(value)) == compact(pickle.loads(pickle.dumps(value))) == text
    assert "".join(indented(value).split()) == text
    plain = {"b": [1.5, {}, [], {"d": None, "c": "é"}], "a": True}
    assert indented(plain, sort_keys=True) == json.dumps(plain, indent=2, sort_keys=True, ensure_ascii=False)


def test_what_is_no_number_or_would_be_endless():
    assert [parse_json(text) for text in ("NaN", "[-Infinity]", "1e-" + "9" * 30)] == [ABSENT] * 3
    tiny = parse_json("1e-999999999")
    assert 0 < tiny < 1 and not tiny.is_integer() and plain_text(tiny) == "1e-999999999"


def test_digits_reach_history_its_commands_and_the_hook_under_xdist(project):
    project.write(
        "conftest.py",
        """
        def pytest_klaus_step(record):
            with open("hook.txt", "w", encoding="utf-8") as file:
                print([type(number).__name__ for number in record["response"]["body"]], file=file)
        """,
    )
    for body in ("[45.0, 1000.0]", f"[45.00, {CLOSE}]"):
        request = f"{{method: POST, url: '{{{{base}}}}/mirror', body: {body}}}"
        project.write("flows/a.yaml", f"name: a\nsteps: [{{name: a, request: {request}}}]")
        project.pytest("-p", "xdist", "-n1").expect(0)
    assert project.read("hook.txt") == "['float', 'float']\n"
    for command in (["show", "latest"], ["export", "--format", "har"], ["export", "--format", "curl"]):
        assert f"[45.00,{CLOSE}]" in project.klaus("history", *command).expect(0).out
    page = project.klaus("history", "export", "--format", "html").expect(0).out
    assert ">45.00<" in page and f">{CLOSE}<" in page
    changes = project.klaus("diff", "--all", "--text").out
    assert CLOSE in changes and "body[0]" not in changes


def test_another_tools_duration_may_have_needless_zeros(project):
    line = '{"v":1,"runId":"r","flow":"f","step":"s","startedAt":"2026-01-01T00:00:00.000Z","durationMs":12.50,'
    project.write(".klaus/history/2026-01-01.jsonl", line + '"request":{"method":"GET","url":"http://a.test"}}\n')
    assert project.klaus("history", "export", "--format", "har").json["log"]["entries"][0]["time"] == 12.5
