"""An expression leaks no secret, reaches nothing of Python's, and cannot run away."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import compact, leaves, parse_json
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.language import template
from pytest_klaus.language.expressions import library, limits
from pytest_klaus.masking.replacing import mask_record, mask_text
from pytest_klaus.masking.secrets import Secrets
from tests.support.project import get

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def new_scope(flows):
    flows.flow("a", get("/"))
    case = flows.cases()[0]

    def new_scope(secret=(), **variables):
        secrets = Secrets()
        scope = Scope(case, {}, [variables], secrets, secret)
        scope.learn_secrets()
        return scope, secrets

    return new_scope


# Pairs of one shape. Whatever differs between the two outcomes of an expression comes from the secret.
TWINS = [
    ("Qwzx-Kjvp 7Rty/ghmB", "Hnbd-Lfcs 4Uao/eiyM"),
    ("739152", "486027"),
    ("7391.52", "4860.27"),
    ('{"k":"Qwzx-Kjvp","n":739152}', '{"k":"Hnbd-Lfcs","n":486027}'),
    ("UXd6eC1LanZw", "SG5iZC1MZmNz"),
    ("2031-03-17T11:19:23Z", "2042-08-26T14:45:56Z"),
    ("Q7z", "H4b"),
]
ARGUMENTS = {
    "replace": "('-', '')", "center": "(30)", "truncate": "(7, true)", "wordwrap": "(3)", "match": "('(...)')",
    "hmac": "('key')", "shift": "(days=1)", "date": "('%d %Y')", "batch": "(2)", "slice": "(2)", "groupby": "('0')",
    "join": "('.')", "trim": "('QH')", "indent": "(2, true)",
}  # fmt: skip
# The first gives claims, which are not secret, and the second differs from run to run.
FILTERS = sorted(library.FILTERS.keys() - {"jwt", "random"})
OPERATIONS = [f"(X | {name}{ARGUMENTS.get(name, '')})" for name in FILTERS] + [
    *("X[1:]", "X[:3]", "X[::-1]", "X[::2]", "X[0]", "X.k", "X.split('-')", "X.lower()", "X.values()"),
    *("(X ~ 'a')", "('a' ~ X ~ s[3:6])", "[X, 1]", "{'k': X}", "{X: 1}", "('%s.' % X)", "('%.2s' | format(X))"),
    *("('m' | hmac(X))", "('a-b' | replace('-', X))", "(['a', 'b'] | join(X))", "(X | map('upper'))", "(X | select)"),
    *("(other | default(X))", "page[X]", "([page] | map(attribute=X))", "('a' | match('(' ~ X))", "(at | date(X))"),
    *("swap(X)", "fail(X)", "(X | number * 1001)"),
]


def fail(value):
    raise ValueError(str(value)[1:].swapcase())


def seen(new_scope, secret, source):
    """What a user could see of the expression as a value, inside text and in a condition."""
    outcomes = []
    for use, written in (("value", "{{ X }}"), ("text", "ж{{ X }}ж"), ("judge", "{{ X == null }}")):
        variables = {"page": {"a": 1}, "at": "2030-01-01", "swap": lambda value: str(value).swapcase(), "fail": fail}
        scope, secrets = new_scope(["s"], s=secret, **variables)
        try:
            result = getattr(scope, use)(written.replace("X", source))
        except StepError as error:
            outcomes.append(mask_text(str(error), secrets))
        else:
            outcomes.append(mask_record([*result.sides.values()] if use == "judge" else result, secrets))
    return outcomes


def assert_tells_nothing(new_scope, twins, source):
    one, other = (seen(new_scope, secret, source) for secret in twins)
    for left, right in zip(one, other, strict=True):
        # How long a result is, where its separators lie, and whether it fails may show.
        words = [set(re.findall(r"[^\W_]+", compact(side))) for side in (left, right)]
        is_an_error = [isinstance(side, str) and side.startswith("{{") for side in (left, right)]
        if is_an_error[0] == is_an_error[1]:
            differing = {word for word in words[0] ^ words[1] if not re.fullmatch(r"ж?\d{1,3}ж?", word)}
            assert not differing, (source, left, right)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_no_operation_shows_a_secret(new_scope, operation):
    for twins in TWINS:
        assert_tells_nothing(new_scope, twins, operation.replace("X", "s"))


@given(st.sampled_from(TWINS), st.lists(st.sampled_from(OPERATIONS), min_size=2, max_size=4))
@example(TWINS[0], ["(X | list)", "(X | join('.'))"])
@example(TWINS[0], ["X[:3]", "('a' ~ X ~ s[3:6])"])
@example(TWINS[3], ["(X | fromjson)", "X.k", "(X | upper)"])
@settings(max_examples=300)
def test_nor_does_a_chain_of_them(new_scope, twins, operations):
    source = "s"
    for operation in operations:
        source = operation.replace("X", source)
    assert_tells_nothing(new_scope, twins, source)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("token | length", 14),
        ("token[:2] == 'hu'", True),
        ("'Bearer ' ~ token", "Bearer ***"),
        ("'v1=' ~ (name | hmac(token))", "v1=***"),
        ("{'user': name | upper, 'key': token} | json", '{"user":"ADA","key":"***"}'),
        ("[{'name': name, 'key': token}] | map(attribute='name') | list", ["Ada"]),
        ("page | match('id=(\\d+)')", "12345"),
        ('((\'{"id": "abcdef", "key": "\' ~ token ~ \'"}\') | fromjson).id', "abcdef"),
        ("(pass | jwt).sub", "ada"),
        ("pin | number", "***"),
        ("pin[:2] | number", "***"),
        ("pin | number % 2", 1),
    ],
)
def test_what_owes_a_secret_nothing_stays_readable(new_scope, source, shown):
    token = "hunter2hunter2"
    variables = {
        "name": "Ada",
        "page": f"id=12345 key={token}",
        "pass": "e30.eyJzdWIiOiJhZGEifQ.c2ln",
        "pin": "0739151",
    }
    scope, secrets = new_scope(["token", "pass", "pin"], token=token, **variables)
    assert mask_record(scope.value(f"{{{{ {source} }}}}"), secrets) == shown


def test_a_signature_is_masked_in_history_and_in_a_failure(flows):
    request = {"headers": {"X-Signature": "{{ 'body' | hmac(env.KEY) }}", "X-Hint": "{{ env.KEY[:6] | upper }}"}}
    flows.flow("a", get("/", request=request, check={"that": ["{{ env.KEY[2:] | reverse == 'x' }}"]}))
    assert flows.run(os_variables={"KEY": "hunter2hunter2"}) == {"a": "failed"}
    stored, sent = "".join(flows.stored), flows.api.requests[0].headers
    assert sent["X-Hint"] == "HUNTER" and len(sent["X-Signature"]) == 64
    assert not any(text in stored for text in ("HUNTER", "retn", sent["X-Signature"]))


def test_text_made_from_a_masked_header_is_masked(flows):
    flows.config(mask={"headers": ["Content-Type"]})
    flows.flow("a", get("/count", check={"that": ["{{ response.headers['content-type'] | upper == 'x' }}"]}))
    assert flows.run() == {"a": "failed"} and "APPLICATION" not in flows.stored[0]


@pytest.mark.parametrize("side", ["response.headers", "[response.headers]"])
def test_a_secret_among_the_headers_of_a_failed_condition_is_masked(new_scope, side):
    scope, secrets = new_scope(["token"], token="hunter2")
    sides = scope.with_variables({"response": {"headers": {"echo": "hunter2"}}}).judge(f"{{{{ {side} == 1 }}}}").sides
    assert list(leaves(mask_record(sides, secrets))) == ["***"]


@dataclass
class User:
    name: str
    _hidden: str = "private"

    def delete(self):
        raise AssertionError("called")


class Client:
    user = User("ada")
    _key = "private"


@pytest.mark.parametrize(
    "source",
    [
        *("''.__class__", "ids.__class__.__mro__", "ids['__class__']", "client._key ~ ''", "client['__dict__']"),
        *("sign.__globals__ | length", "rows.gi_frame.f_globals | length", "[client] | map(attribute='_key')"),
        *("'{0.__class__}'.format(ids)", "ids | attr('append')", "ids.append(1)", "client.user.delete()"),
        *("path.read_text()", "helpers.sign(1)", "helpers['sign'](1)", "(sign | default(1))(1)", "[sign]"),
        *("open('flows/a.yaml')", "lipsum()", "cycler(1)", "self.x ~ ''", "env | json", "env.items()"),
    ],
)
def test_python_is_out_of_reach(new_scope, source):
    rows = (row for row in [1])
    scope, _ = new_scope(ids=[1], client=Client(), sign=str, rows=rows, path=Path(__file__), helpers={"sign": str})
    assert scope.value("{{ client.user.name | upper }}") == "ADA"
    with pytest.raises((StepError, ValueError)) as raised:
        scope.value(f"{{{{ {source} }}}}")
    assert not re.search("private|<class|AssertionError", str(raised.value))


@pytest.mark.parametrize(
    "source",
    [
        *("9 ** 9 ** 9", "(10 ** 999) * 10", "0.1 ** 10 ** 9", "1e999999999 + 1", "1e999999999 | int"),
        *("1 | round(10 ** 9)", "('f' * 10 ** 6) | int(base=16)", "'x' * 10 ** 10", "[0] * 10 ** 10"),
        *("[[[0] * 1000] * 1000] * 1000", "['x' * 10 ** 6] * 10 ** 5", "range(10 ** 10)", "range(10 ** 999)"),
        *("range(10 ** 900, 10 ** 900 + 10 ** 6)", "'x' | center(10 ** 10)", "'x' | indent(10 ** 10)"),
        *("'%9999999999d' % 1", "'%.9999999999f' | format(1)", "('%(a)s' * 10 ** 4) | format(a='x' * 10 ** 6)"),
        *("[1] | batch(10 ** 10, 0)", "[1] | batch(10 ** 5, 'x' * 10 ** 6)", "[1] | slice(10 ** 10)"),
        *("range(10 ** 5) | join('x' * 10 ** 6)", "('x' * 10 ** 6) | replace('x', 'x' * 10 ** 6)"),
        *("('x' * 10 ** 6) | replace('', 'x' * 10 ** 6)", "range(10 ** 5) | map('center', 10 ** 6) | length"),
        *("[[1]] | json(indent=10 ** 10)", "('x ' * 10 ** 4) | wordwrap(1, wrapstring='y' * 10 ** 6)"),
        *("('x' * 10 ** 6) | wordwrap(1)", "('x' * 10 ** 7) | list", "'a' | match('(a{9999}){9999}')"),
        "([{}] * 10 ** 5) | map(attribute='a', default=range(10 ** 5)) | unique",
        "([none] * 1000) | select('none') | map('default', [range(10 ** 5)], true) | unique",
        *("(" * 500 + "1" + ")" * 500, "1" + " + 1" * 500, "1" * 5000 + " + 1", "0x" + "f" * 3900 + " | abs"),
    ],
    ids=lambda source: source[:60],
)
def test_what_would_run_away_is_refused(new_scope, source):
    with pytest.raises((StepError, ValueError), match="limit of"):
        new_scope()[0].value(f"{{{{ {source} }}}}")


@pytest.mark.parametrize(
    "source",
    [
        "('a' * 60 ~ '!') | match('^(a|aa)+$')",
        "range(10 ** 5) | select('in', range(10 ** 5, 2 * 10 ** 5))",
        "range(300000) | map('string') | map('list')",
    ],
)
def test_what_is_only_slow_is_stopped(new_scope, monkeypatch, source):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.05)
    monkeypatch.setattr("pytest_klaus.language.patterns.TIMEOUT_SECONDS", 0.05)
    with pytest.raises(StepError, match=r"longer than the limit of 0\.05 s"):
        new_scope()[0].value(f"{{{{ {source} }}}}")


ATOMS = ["n", "t", "ids", "page", "users", "other", "null", "true", "0", "-1", "2.50", "1e400", "''", "'a'", "'%s'"]
ATOMS += ["[]", "{}", "10 ** 30", "'2030-01-01'", "('/w==' | unbase64)", "['/w==' | unbase64]", "odd", "'id'", "'²'"]


def compound(inner):
    def shaped(shapes, *more):
        return st.builds(str.format, st.sampled_from(shapes), inner, inner, inner, *more)

    calls = ["({0} | {3})", "({0} | {3}({1}))", "({0} | {3}({1}, {2}))", "({0} | map('{3}'))"]
    operators = ["+", "-", "*", "/", "//", "%", "**", "~", "==", "<", "in", "and", "or"]
    others = ["({0})[{1}]", "({0})[{1}:{2}]", "[{0}, {1}]", "{{ {0}: {1} }}", "-({0})", "range({0}, {1})"]
    others += ["({0} | selectattr({1}))", "({0} | map(attribute={1}))", "({0} | sort(attribute={1}))"]
    return st.one_of(
        shaped(calls, st.sampled_from(sorted(library.FILTERS))),
        shaped(["({0} {3} {1})"], st.sampled_from(operators)),
        shaped(["({0} is {3})", "({0} is {3}({1}))"], st.sampled_from(sorted(filter(str.isalpha, library.TESTS)))),
        shaped(["({0}).{3}()", "({0}).{3}({1})"], st.sampled_from(sorted(library.METHODS))),
        shaped(others),
    )


PIECES = [*ATOMS, *"()[]{}.,:|~'\"\\-%#\n\r é", "}}", "{{", "is", "if", "not", "upper", "a-b", "1.", "0x", "1_0", "e"]
SLIPS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(st.recursive(st.sampled_from(ATOMS), compound, max_leaves=6) | SLIPS)
@settings(max_examples=1500)
def test_any_expression_gives_json_or_a_worded_error(new_scope, source):
    variables = {"n": 7, "t": "hunter2", "ids": [2, 1], "page": {"id": 1}, "users": [{"id": 1}], "odd": "\ud800"}
    scope, _ = new_scope(["t"], **variables)
    written = f"{{{{ {source} }}}}"
    try:
        template.names(written)
    except ValueError as error:
        assert type(error).__module__.startswith("pytest_klaus") or type(error) is ValueError
        return
    try:
        value = scope.value(written)
    except StepError as error:
        assert str(error)
    else:
        assert len(list(leaves(parse_json(compact(value))))) == len(list(leaves(value)))


def test_jinja_and_dotenv_are_imported_only_when_met_and_without_a_warning(project):
    plain = get("/", request={"query": {"a": "{{env.SET | base64}}", "b": "{{first name}}"}})
    project.flow("plain", plain, data=[{"first name": "Ada"}])
    for name in "ab":
        project.flow(name, get("/", request={"query": {"q": r"{{ env.UNSET | match('\d') }} {{ 1 + 1 }}"}}))
    project.write(".env", "UNSET=abcd1")
    report = "import sys\ndef pytest_unconfigure(): print('imported', {'jinja2', 'dotenv'} & set(sys.modules))"
    project.write("conftest.py", report)
    assert "imported set()" in project.pytest("flows/plain.yaml", env={"SET": "value"}).expect(0).out
    result = project.pytest("flows", "-W", "error", "--klaus-jobs=2", env={"SET": "value", "PYTHONWARNINGS": "error"})
    assert "'jinja2'" in result.expect(0).out and "'dotenv'" in result.out


def test_what_only_chooses_a_credential_is_no_secret(flows):
    flows.flow("a", get("/{{role}}/guest-token", request={"auth": {"bearer": {"token": "{{ tokens[role] }}"}}}))
    flows.run(variables={"role": "admin"}, fixtures={"tokens": {"admin": "first-token", "guest": "guest-token"}})
    assert flows.lines()[0]["request"]["url"].endswith("/admin/***")
