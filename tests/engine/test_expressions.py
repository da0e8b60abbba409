"""An expression gives what its author expects, or an error that says what to write."""

from decimal import Decimal

import pytest

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import compact, parse_json
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.language import template
from pytest_klaus.masking.secrets import Secrets
from tests.support.project import get

pytestmark = pytest.mark.filterwarnings("error")

CAPTURES = """{
  "n": 7, "text": "7", "price": 19.90, "big": 9007199254740993, "name": "Ada", "nothing": null, "yes": true,
  "ids": [3, 1, 2], "words": ["b", "B", "a", "b"], "page": {"items": [1, 2], "keys": "k", "next": null},
  "users": [{"id": 1, "role": "admin", "nick": "a"}, {"id": 2, "role": "guest"}],
  "my-id": "x1", "Price (EUR)": "4.50", "first name": "Ada", "user's": 1, "at": "2030-01-31T12:00:00.000Z",
  "response": {"headers": {"content-type": "text/html"}}
}"""


@pytest.fixture
def scope(flows):
    flows.flow("a", get("/"))
    scope = Scope(flows.cases()[0], {}, [], Secrets(), ())
    scope.captures.update(parse_json(CAPTURES))
    return scope


def table(text):
    return [tuple(cell.strip() for cell in line.split(" => ")) for line in text.strip().splitlines()]


VALUES = r"""
n + 1 => 8
0.1 + 0.2 => 0.3
0.1 + 0.2 == 0.3 => true
price * 2 => 39.80
[price, 45.00] => [19.90,45.00]
big + 2 => 9007199254740995
big / 1 => 9007199254740993
[6 / 2, 1 / 8, 10 / 3] => [3,0.125,3.3333333333333335]
[-7 // 2, -7 % 2, 7.5 % 2, 2 ** 10, 2 ** -1, 9 ** 0.5, -n] => [-4,1,1.5,1024,0.5,3.0,-7]
[2.5 | round, 2.675 | round(2), 2.1 | round(method='ceil'), -2.9 | int, -1.50 | abs] => [3,2.68,3,-2,1.50]
[0.1, 0.2] | sum => 0.3
2 ** 3 ** 2 => 512
text | number + 1 => 8
['ff' | int(base=16), 'x' | int(default=0), '1.50' | float] => [255,0,1.50]
ids[0] ~ '-' ~ ids[-1] ~ price => "3-219.9"
[ids[1:], name[::-1], name[0], ids.1] => [[1,2],"adA","A",1]
page.items | length => 2
[page.keys, page['items'][n - 6]] => ["k",2]
[page.keys(), page.get('other', 1)] => [["items","keys","next"],1]
[page.next == null, page.next is none, n is not null, 1 == true, 1 in [true], 1 in [true, 1]] => [true,true,true,false,false,true]
[[1] == [true], 2 == 2.0, 1 < n <= 7, 'd' in name, 'next' in page, 4 not in ids] => [false,true,true,true,true,true]
[other | default('x'), page.other.deep | default(1), nothing | default(1), nothing | d(1, true)] => ["x",1,null,1]
[n | default(other), other | default(more) | default(2), [] | first | default(0)] => [7,2,0]
[other is defined, page.other is undefined, env.NOT_SET is defined, ids[9] is defined] => [false,true,false,false]
'a' if other is defined and other > 1 else 'b' => "b"
[words | sort, words | unique, words | unique(case_sensitive=false)] => [["B","a","b","b"],["b","B","a"],["b","a"]]
[1, true, 1.0, {'a': [1]}, {'a': [1]}] | unique => [1,true,{"a":[1]}]
[ids | min, ids | max, ids | reverse, ids | last, ids + [4], [0] * 2] => [1,3,[2,1,3],2,[3,1,2,4],[0,0]]
users | map(attribute='id') => [1,2]
users | map(attribute='nick', default='-') | map('upper') | join(',') => "A,-"
users | selectattr('role', 'eq', 'admin') | length => 1
users | rejectattr('nick', 'defined') | sum(attribute='id') => 2
[ids | select('odd'), ids | reject('>', 1), [0, 1] | select] => [[3,1],[1],[1]]
(users | sort(attribute='role, id', reverse=true) | first).id => 2
users | groupby('role') | map(attribute='grouper') => ["admin","guest"]
[ids | batch(2, 0), ids | slice(2), range(1, 6, 2), {'b': 1, 'a': 2} | dictsort] => [[[3,1],[2,0]],[[3,1],[2]],[1,3,5],[["a",2],["b",1]]]
{'a': 1} | json => "{\"a\":1}"
{'a': {'b': '<é'}} | tojson => "{\"a\":{\"b\":\"<é\"}}"
[price] | json(indent=1) => "[\n 19.90\n]"
('{"a": 1.0}' | fromjson).a => 1.0
name ~ '}}' => "Ada}}"
'{{' ~ name => "{{Ada"
name | replace('a', '|') => "Ad|"
['x' * 3, '%03d' % n, '%s-%.2f' | format(name, price), yes | string] => ["xxx","007","Ada-19.90","true"]
['a b'.split(), name.startswith('A'), ' a ' | trim, 'a b' | title, name | center(5)] => [["a","b"],true,"a","A B"," Ada "]
'a long sentence' | truncate(9) => "a..."
['a/b c' | urlencode, 'a%2Fb+c' | urldecode, 'cfg' | base64, 'Y2Zn' | unbase64, 'Pz8_' | unbase64] => ["a%2Fb%20c","a/b c","Y2Zn","cfg","???"]
'/w==' | unbase64 | base64 => "/w=="
'abc' | sha256 => "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
'what do ya want for nothing?' | hmac('Jefe') => "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
'what do ya want for nothing?' | hmac('Jefe', algorithm='md5') => "750c783e6ab0b503eaa86e310a5db738"
'abc' | sha256(encoding='base64') => "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="
'dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk' | sha256('base64url') => "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
'what do ya want for nothing?' | hmac('Jefe', encoding='base64') => "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="
[price] | sha256 == '[19.90]' | sha256 => true
('e30.eyJzdWIiOiJhZGEifQ.c2ln' | jwt).sub => "ada"
['id 42.' | match('\b(\d+)\.'), 'ab' | match('b'), 'a' | match('z') | default(0), 'a\tb'] => ["42","b",0,"a\tb"]
at | shift(days=1, hours=-0.5) => "2030-02-01T11:30:00.000Z"
['2030-01-31' | shift(days=1), '2030-01-31' | shift(hours=1)] => ["2030-02-01","2030-01-31T01:00:00Z"]
'2030-01-31T23:00:00+02:00' | shift(seconds=0.5) => "2030-01-31T23:00:00.5+02:00"
[at | date('%d.%m.%Y é'), '1970-01-01T01:00:01+01:00' | epoch, '1970-01-02' | epoch] => ["31.01.2030 é",1,86400]
newDate | shift(days=7) | epoch > newTimestamp / 1000 => true
[my-id | upper, n-1, big-n > 0, ids | length-1, no-id | default(0)] => ["X1",6,true,2,0]
[response.headers['Content-Type'], response.headers.Content-Type, 'CONTENT-TYPE' in response.headers] => ["text/html","text/html",true]
"""  # noqa: E501


@pytest.mark.parametrize(("source", "expected"), table(VALUES))
def test_values(scope, source, expected):
    assert compact(scope.value(f"{{{{ {source} }}}}")) == expected


ERRORS = r"""
nmae | upper => unknown variable "nmae"; did you mean "name"?
[other] => unknown variable "other"
page.itemz is none => "page" has no "itemz"; did you mean "items"?
page.next.id + 1 => "page.next" has no "id"; it is null
ids[3] => "ids" has no 3; it is a list of 3 items
ids.length > 1 => write "| length"
ids[text] => add "| number"
(other + 1) | default(0) => unknown variable "other"
users | map(attribute='nick') => an item has no "nick"; it has: id, role
users | selectattr('rol', 'ne', 'admin') => did you mean "role"?
users | sort(attribute='nick') => lacks that attribute
'a' if not yes => no "else"
[] | first => it is empty
text + 1 => add "| number"
text + text => join texts with "~"
text * 2 => add "| number"
yes + 1 => has a boolean and a number
text == 7 => compares text with a number; if the text spells a number, add "| number"
n != text => add "| number"
text > 1 => add "| number"
text not in ids => add "| number"
n in text => add "| string"
'true' == yes => add "| fromjson"
nothing < 1 => compares null with a number
[1, 'a'] | sort => compares a number with text
[text] | sum => add "| number"
name | int => does not spell one
n / 0 => divides by zero
n | length => "length" needs a list or an object or text, not a number
nothing | upper => needs text, not null
at | shift(days=text) => "days" of "shift" needs a number, not text
name | epoch => needs an ISO date or time
'2030-02-31' | epoch => needs an ISO date or time
at | shift(days=9999999) => years 1 to 9999
name | fromjson => needs text that is JSON
name | jwt => three parts
'*' | unbase64 => needs text that is base64
'/w==' | unbase64 => binary data is not text
name | match('z') => found nothing
'%d' % name => do not fit the format
env.NOT_SET | upper => the OS variable NOT_SET is not set; export it, or put it in a .env file
name() => is not a function
n + => it ends too early; nor is it a variable's name
Price (EUX) => did you mean "Price (EUR)"?
n-1 => a subtraction needs spaces
"""


@pytest.mark.parametrize(("source", "said"), table(ERRORS))
def test_errors(scope, source, said):
    with pytest.raises(StepError) as raised:
        scope.value(f"{{{{ {source} }}}}")
    assert said in str(raised.value)


LOAD_ERRORS = r"""
a | uper => unknown filter "uper"; did you mean "upper"?
a | attr('x') => unknown filter "attr"
a | split(',') => write it as a method
a | map('uper') => did you mean "upper"?
a | length is evn => unknown test "evn"; did you mean "even"?
a | select('evn') => did you mean "even"?
a | selectattr('b', 'eq') => lacks its argument "other"
a | shift(day=1) => "shift" has no argument "day"; did you mean "days"?
a | shift(1) => too many arguments; it takes days, hours, minutes, seconds
a | hmac => lacks its argument "key"
a | hmac(k, 'sha3') => one of md5, sha1, sha256
a | match('(') => a valid regex
a | date('%Q') => each % is one of
a | upper + => it ends too early
a | default('x' => a bracket is not closed
a | default('x) => a quote is not closed
a || b => write "or" for ||
a | length = 1 => compare with ==
a | length > 0 && b => write "and" for &&
env | json => only as env.NAME
env[a] | upper => only as env.NAME
a.format(b) | upper => write "| format"
a.execute() | upper => the method "execute" cannot be called
a[1:2, 3] | upper => a slice cannot have a comma
a | default(*b) => with * or **
"""


@pytest.mark.parametrize(("source", "said"), table(LOAD_ERRORS))
def test_load_errors(flows, source, said):
    flows.flow("a", get("/", request={"query": {"q": f"{{{{ {source} }}}}"}}))
    assert said in flows.problems() and flows.problems().startswith("flows/a.yaml:8:")


@pytest.mark.parametrize(
    ("written", "filled"),
    [
        ("{{n}}", "7"),
        ("{{ my-id }}", "x1"),
        ("{{Price (EUR)}}", "4.50"),
        ("{{Price (EUR) | number}}", 4.5),
        ("{{first name | urlencode}}", "Ada"),
        ("{{user's}} and {{user's}}", "1 and 1"),
        (r"{{ 'a\n' }}", r"a\n"),
        ("{{ '{{' }}n}}", "{{n}}"),
        ('{"a":{"b":{{n}}}}', '{"a":{"b":7}}'),
        ("{user{{{name}}}}", "{user{Ada}}"),
        ('{{"a": {"b": 1}}}', '{{"a": {"b": 1}}}'),
        ('{{ "{{name}}" | upper }}', '{{ "Ada" | upper }}'),
        ("{% if n %}{# x #}", "{% if n %}{# x #}"),
        ("{{response.headers.Content-Type}}", "text/html"),
        ("{{ n + 1 }} of {{ ids | sort }}", "8 of [1,2,3]"),
    ],
)
def test_names_and_other_braces_are_no_expressions(scope, written, filled):
    assert scope.value(written) == filled


@pytest.mark.parametrize(
    ("source", "holds", "sides"),
    [
        ("ids | length == n + 1", False, {"ids | length": 3, "n + 1": 8}),
        ("n == 7 and name == 'Bob' and other", False, {"name": "Ada"}),
        ("n == 1 or (name | lower) in words", False, {"n": 7, "name | lower": "ada", "words": ["b", "B", "a", "b"]}),
        ("not (n > 1)", False, {"n": 7}),
        ("page.next is not none", False, {"page.next": None}),
        ("name.startswith('B')", False, {"name": "Ada"}),
        ("yes", True, {"yes": True}),
    ],
)
def test_a_condition_tells_what_decided_it(scope, source, holds, sides):
    assert scope.judge(f"{{{{ {source} }}}}") == (holds, sides)


@pytest.mark.parametrize("source", ["n", "ids | first", "yes and name"])
def test_a_condition_must_give_true_or_false(scope, source):
    with pytest.raises(StepError, match="true or false"):
        scope.judge(f"{{{{ {source} }}}}")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        *((source, "true or false") for source in ("a + 1", "a | length", "a > 1 and b | length", "env.X", "[a]")),
        *((source, "checks nothing") for source in ("true", "1 == 1", "'a' in 'abc'", "5")),
        ("a >", "ends too early"),
        ("a is defind", 'did you mean "defined"?'),
        ("a = 1", "compare with =="),
    ],
)
def test_a_condition_that_cannot_be_one_is_a_load_error(flows, source, said):
    flows.flow("a", get("/", check={"that": [f"{{{{ {source} }}}}"]}))
    assert said in flows.problems()


def test_names():
    text = "{{a.b}} {{ c[0].d[e] | hmac(env.K) }} {{ (f.g | default(h)) ~ (i.j if i is defined else k(range(2))) }}"
    required = {"a.b", "c.0.d", "e", "env.K", "h", "k"}
    assert set(template.names(text, required_only=True)) == required
    assert set(template.names(text)) == required | {"f.g", "i", "i.j"}


def test_names_that_can_be_read_in_two_ways():
    text = "{{ user.nick is defined }} {{ my-id | upper }} {{Price (EUR)}} {{ env.X[0] | upper }}"
    required = {name.partition(".")[0] for name in template.names(text, required_only=True)}
    assert {"my-id", "Price (EUR)"} <= required and not {"user", "my", "id"} & required
    assert {"user.nick", "my-id", "my", "id", "env.X"} <= set(template.names(text))


def test_a_key_with_an_expression_is_filled_only_if_it_names_variables(scope):
    kept = {"{{ other | upper }}": 2, "{{ other | default(1) }}": 3, "{{#each n}}": 4, "{{ 1 + 1 }}": 5}
    assert scope.value({"{{ name | upper }}": 1} | kept) == {"ADA": 1} | kept
    assert len(scope.warnings) == 4


def test_a_lookup_does_not_copy_but_a_result_does(scope):
    assert scope.judge("{{ 1 in ids }}").sides["ids"] is scope.captures["ids"]
    before = scope.typed(["{{ids}}", "{{ ids | default([]) }}"])
    scope.captures["ids"].append(4)
    assert before == [[3, 1, 2]] * 2


def test_a_function_that_is_a_variable_gets_and_gives_plain_values(flows):
    calls = []

    def sign(payload, *, scale):
        calls.append((payload, type(payload["price"])))
        payload["ids"].clear()
        return (scale, Decimal("1.50"))

    own = {"payload": {"price": "{{ 19.90 + 0 }}", "ids": [1]}}
    body = ["{{ sign(payload, scale=2) }}", "{{ payload.ids | length }}"]
    flows.flow("a", get("/", request={"method": "POST", "body": body}, vars=own))
    assert flows.run(fixtures={"sign": sign}) == {"a": "passed"}
    assert flows.api.bodies == [b"[[2,1.50],1]"] and calls == [({"price": 19.9, "ids": []}, float)]


async def later(value):
    return value


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda value: 1 / 0, "{{ f(1) }}: f() raised ZeroDivisionError: division by zero"),
        (lambda value: (1 / 0 for _ in "a"), "f() raised ZeroDivisionError"),
        (lambda: 1, "f() raised TypeError"),
        (lambda value: object(), "f() returned an object of the type object"),
        (later, "use a call step"),
    ],
)
def test_a_function_that_goes_wrong_is_an_error_of_the_step(flows, function, said):
    flows.flow("a", get("/{{ f(1) }}", "use"))
    assert flows.run(fixtures={"f": function}) == {"a": "error"}
    assert said in flows.errors()["use"]
