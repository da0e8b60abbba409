"""XPath on XML and HTML."""

import json
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.language.matchers import markup, xpath_syntax
from tests.support.project import get

FEED = """<?xml version="1.0"?>
<feed xmlns="urn:feed" xmlns:m="urn:money" xml:lang="en">
  <title>
    Tea &amp; <b>cake</b>
  </title>
  <!-- two -->
  <entry id="9"><name><![CDATA[<assam>]]></name><m:price>12.50</m:price><on>2026-03-01</on></entry>
  <entry id="10"><name>sencha</name><m:price>7</m:price><extra xmlns="urn:other"><div>x</div></extra></entry>
</feed>"""
HOLD = """
{xpath: /feed/title, equals: Tea & cake, contains: cake, regex: ^Tea, length: 1, exists: true, not: {equals: Tea}}
{xpath: "//entry[@id='{{id}}']/name", equals: <assam>, oneOf: [a, <assam>]}
{xpath: "//{{tag}}[1]/m:price", equals: 12.5, gt: 12, closeTo: {value: 12, within: 1}}
{xpath: //m:price, equals: [12.50, "7"], includes: 7, length: 2, sorted: desc, not: {includes: 8}}
{xpath: //entry/@id, sorted: asc, unique: true, each: {gte: 9, length: {max: 2}}, any: {equals: 10}}
{xpath: //entry, each: {xpath: m:price, gt: 0}, any: {xpath: on, lt: 2027-01-01}}
{xpath: //entry, each: {xpath: count(.//name), equals: 1}, not: {each: {xpath: on, exists: true}}}
{xpath: //on, each: {gt: 2026-01-01}, equals: [2026-03-01]}
{xpath: //error, exists: false, length: 0, each: {equals: a}}
{xpath: count(//entry), equals: 2, type: integer}
{xpath: sum(//m:price), equals: 19.5}
{xpath: string(//entry/@id), lt: 10}
{xpath: boolean(//extra/div), equals: true}
{xpath: /feed/@xml:lang, equals: en}
{xpath: //comment(), equals: two}
{xpath: "//entry[1]/following-sibling::entry[1]/name/text()", equals: sencha}
""".strip().split("\n")
FAIL = """
{xpath: //name, equals: sencha} => got ["<assam>","sencha"] (equals looks at one node, and there are 2; use each or any
{xpath: //name, not: {contains: coffee}} => contains looks at one node, and there are 2
{xpath: //titel, equals: Tea} => got nothing (no element is named titel; did you mean "title"?)
{xpath: //price, exists: true} => did you mean "m:price"?
{xpath: /entry, not: {includes: a}} => got nothing (the root element is feed; nothing matches the path
{xpath: //error, each: {equals: a}} => that leaves each nothing to check
{xpath: //entry, each: {xpath: on, exists: true}} => expected a value at on in each item, got nothing in item 1
{xpath: //entry, not: {any: {xpath: nmae, equals: a}}} => (no item has nmae)
{xpath: //entry/@id, equals: [9]} => expected [9], got ["9","10"]
{xpath: number(//title), lt: 5} => got nothing
{path: $.title, exists: false} => the body is not JSON: its type is application/atom+xml
""".strip().split("\n")
FAIL = dict(line.split(" => ") for line in FAIL)


def served(document, content_type="application/xml", name="a", parse_as=None, **keys):
    data = document if isinstance(document, bytes) else document.encode()
    request = {"query": {"hex": data.hex(), "Content-Type": content_type}} | ({"parseAs": parse_as} if parse_as else {})
    return get("/reply", name, request=request, continueOnError=True, **keys)


def text_of(flows, xpath, *document, **keys):
    """What the XPath finds, or else why not."""
    flows.flow("a", served(*document, check={"body": [{"xpath": xpath, "equals": ""}]}, **keys))
    flows.run()
    line = flows.steps()["a"]
    return line.get("error") or line["assertions"][0].get("actual", line["assertions"][0]["message"])


@pytest.fixture(scope="module")
def steps(shared_flows):
    lines = [
        f"- {json.dumps(served(FEED, 'application/atom+xml', line))[:-1]}, assert: {{body: [{line}]}}}}\n"
        for line in [*HOLD, *FAIL]
    ]
    shared_flows.write("flows/a.yaml", ("name: a\nsteps:\n" + "".join(lines)).encode())
    shared_flows.run(variables={"id": "9", "tag": "entry"})
    return shared_flows.steps()


@pytest.mark.parametrize("line", HOLD)
def test_holds(steps, line):
    assert steps[line]["status"] == "passed", steps[line].get("error") or steps[line]["assertions"]
    assert steps[line]["response"]["body"] == FEED


@pytest.mark.parametrize("line", FAIL)
def test_fails_and_says_why(steps, line):
    assert steps[line]["status"] == "failed"
    assert FAIL[line] in steps[line]["assertions"][0]["message"]


@pytest.mark.parametrize(
    ("entry", "holds"),
    [
        ({"xpath": "//entry[1]/m:price", "equals": "{{price}}"}, True),
        ({"xpath": "//entry[1]/m:price", "oneOf": [1, "{{price}}"]}, True),
        ({"xpath": "//m:price", "includes": "{{price}}"}, True),
        ({"xpath": "//m:price", "equals": ["{{price}}", 7]}, True),
        ({"xpath": "//m:price", "any": {"equals": "{{price}}"}}, True),
        ({"xpath": "//entry[1]/m:price", "not": {"equals": "{{price}}"}}, False),
        ({"xpath": "//entry[2]/m:price", "equals": "{{price}}"}, False),
    ],
    ids=ascii,
)
def test_a_captured_number_equals_a_node_with_other_digits_for_it(flows, entry, holds):
    price = served('{"price": 12.50}', "application/json", "price", capture={"price": "$.price"})
    flows.flow("a", price, served(FEED, check={"body": [entry]}))
    assert flows.run() == {"a": "passed" if holds else "failed"}


def test_captures(flows):
    paths = {"one": "//entry[2]/name", "many": "//@id", "count": "count(//entry)"}
    sources = {name: {"xpath": path} for name, path in paths.items()}
    lists = {"ones": sources["one"], "none": {"xpath": "//error"}}
    body = {name: f"{{{{{name} | typed}}}}" for name in [*sources, *lists]}
    flows.flow(
        "a",
        served(FEED, capture=sources, collect=lists),
        get("/echo", request={"method": "POST", "body": body}),
        served(FEED, name="miss", capture={"a": {"xpath": "//nmae"}}),
    )
    flows.run()
    sent = {"one": "sencha", "many": ["9", "10"], "count": 2, "ones": ["sencha"], "none": []}
    assert json.loads(flows.api.bodies[1]) == sent
    assert flows.errors()["miss"].endswith('matches //nmae (no element is named nmae; did you mean "name"?)')


def test_a_captured_secret_is_masked_in_the_document(flows):
    page = '<form><input name=csrf value="to&amp;ken&#45;123"><p>Hi'
    flows.flow("a", served(page, "text/html", capture={"csrf": {"xpath": "//input/@value"}}), secrets=["csrf"])
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[0]["response"]["body"] == '<form><input name=csrf value="***"><p>Hi'


@pytest.mark.parametrize(
    ("document", "content_type"),
    [
        ('<?xml version="1.0" encoding="ISO-8859-2"?><p>żé</p>'.encode("iso-8859-2"), "text/xml"),
        ('<?xml version="1.0" encoding="UTF-8"?><p>żé</p>'.encode("iso-8859-2"), "text/xml; charset=latin2"),
        ('<?xml version="1.0" encoding="UTF-16"?><p>żé</p>'.encode("utf-16"), "application/xml"),
        ("<p>żé</p>".encode("utf-8-sig"), "application/xml"),
        ("<P>żé", "text/html"),
        ("<P>&#380;&eacute;", "text/html"),
        ('<title>ż</title><meta charset="iso-8859-2"><p>żé'.encode("iso-8859-2"), "text/html"),
        ('<meta http-equiv=Content-Type content="text/html; charset=cp1250"><p>żé'.encode("cp1250"), "text/html"),
        ('<meta charset="iso-8859-2"><p>żé', "text/html; charset=utf-8"),
        ('<meta charset="no-such"><p>żé', "text/html"),
        ('<html xmlns="http://www.w3.org/1999/xhtml"><p>żé</p></html>', "application/xhtml+xml"),
        ('<html xmlns="http://www.w3.org/1999/xhtml"><o:b/><p>żé</html>', "text/html"),
    ],
    ids=ascii,
)
def test_a_document_is_read_in_its_charset(flows, document, content_type):
    assert text_of(flows, "//p", document, content_type) == "żé"


@pytest.mark.parametrize(
    ("document", "content_type", "said"),
    [
        ("<p>a</p>", "text/plain", "not XML or HTML: its type is text/plain; if it is, set parseAs"),
        ("<a>\n<p></a>", "text/xml", "the body is not XML: tag name mismatch on line 2"),
        ("", "text/html", "the body is empty"),
        ("<!-- -->", "text/html", "the body is not HTML: it has no element"),
        ("<div>" * 300 + "<p>a", "text/html", "it passes the limit of 256 levels"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_read_fails_even_a_check_for_absence(flows, document, content_type, said):
    flows.flow("a", served(document, content_type, check={"body": [{"xpath": "//p", "exists": False}]}))
    assert flows.run() == {"a": "failed"}
    assert said in flows.lines()[0]["assertions"][0]["message"]


def test_parse_as_beats_the_content_type(flows):
    assert text_of(flows, "//p", "<p>a<br>b", "application/json", parse_as="html") == "ab"


def test_no_entity_is_expanded_and_nothing_is_fetched(flows):
    note, url = flows.write("note.txt", "private").as_uri(), flows.api.url
    entities = f'<!ENTITY a SYSTEM "{note}"><!ENTITY b SYSTEM "{url}/echo"><!ENTITY c "own">'
    assert text_of(flows, "/p", f'<!DOCTYPE p SYSTEM "{url}/echo" [{entities}]><p>&a; &b;-&c;</p>') == "&a; &b;-&c;"
    assert len(flows.api.requests) == 1


def test_entities_that_multiply_are_refused(flows):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    assert "is not XML" in text_of(flows, "/p/@a", f'<!DOCTYPE p [<!ENTITY e0 "ha">{entities}]><p a="&e10;"/>')


def test_a_prefix_must_mean_one_thing_in_the_document(flows):
    assert text_of(flows, "//x:price", FEED) == 'the document declares no prefix "x"; it has m'
    document = '<a><n:b xmlns:n="urn:1">1</n:b><n:b xmlns:n="urn:2">2</n:b></a>'
    assert "several namespaces; write *[name()='n:NAME']" in text_of(flows, "//n:b", document)


@pytest.mark.parametrize(
    "entry",
    [
        {"xpath": "//*[count(//*[count(//*[count(//none)])])]", "exists": False},
        {"xpath": "//b/following::none", "exists": False},
        {"xpath": "/a/b[../b[../b[../none]]]", "exists": False},
        {"xpath": "//b", "each": {"xpath": "following::b/following::b/preceding::b", "length": {"min": 0}}},
    ],
    ids=ascii,
)
def test_a_runaway_xpath_is_stopped(flows, monkeypatch, entry):
    monkeypatch.setattr(markup, "TIMEOUT_SECONDS", 0.1)
    request = {"method": "POST", "body": f"<a>{'<b/>' * 2000}</a>", "parseAs": "xml"}
    flows.flow("a", get("/mirror", "a", request=request, check={"body": [entry]}))
    assert flows.run() == {"a": "error"}
    assert flows.errors()["a"].endswith("ran longer than the limit of 0.1 s")


TREE = etree.fromstring('<a n="1">x<div n="2"><or>3</or><a>4</a></div><!--c--><div><a n="3">5<div/></a></div></a>')
STEPS = st.sampled_from(
    [
        "a",
        "div",
        "or",
        "*",
        "node()",
        "text ()",
        "ancestor::*",
        "following :: a",
        "preceding::node()",
        "attribute::n",
        "@*",
    ]
)


def paths(inner):
    step = st.sampled_from([".", ".."]) | st.tuples(STEPS, st.just("") | inner.map("[{}]".format)).map("".join)
    joined = st.tuples(st.sampled_from(["", "/", "//"]), step, st.sampled_from(["/", "//"]), step).map("".join)
    path = step | joined
    operator = st.sampled_from([" * ", " div ", " or ", "=", "!=", " - ", "<="])
    wrapped = st.tuples(st.sampled_from(["count({})", "({})[1]", "({})//a", "/a|{}"]), path).map(
        lambda p: p[0].format(p[1])
    )
    return path | wrapped | st.tuples(path, operator, inner).map("".join)


@given(st.recursive(st.sampled_from(["1", "2.", "last()", "'[//]'", "/"]), paths, max_leaves=4))
def test_checkpoints_do_not_change_what_an_xpath_gives(xpath):
    xpath = f"//*[{xpath}]"
    bounded = etree.XPath(
        xpath_syntax.with_checkpoints(xpath), extensions={(None, xpath_syntax.CHECKPOINT): lambda _: True}
    )
    assert bounded(TREE) == TREE.xpath(xpath)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"entry": {"xpath": "//a[", "exists": True}}, "invalid XPath"),
        ({"entry": {"xpath": "count(//a", "gt": 0}}, "invalid XPath"),
        ({"entry": {"xpath": "count()", "gt": 0}}, "invalid XPath"),
        ({"entry": {"xpath": "//a[lower-case(.)='b']", "exists": False}}, "XPath 1.0 has no function lower-case()"),
        ({"entry": {"xpath": "$.a", "exists": True}}, "a JSONPath goes in path"),
        ({"entry": {"exists": True}}, 'an item of "body" needs one of path, xpath'),
        ({"entry": {"path": "$", "xpath": "/a", "exists": True}}, 'cannot have both "path" and "xpath"'),
        ({"entry": {"xpath": "//a", "not": {"each": {"path": "b", "gt": 0}}}}, 'write "xpath"'),
        ({"entry": {"path": "$", "each": {"xpath": "b", "gt": 0}}}, 'write "path"'),
        ({"entry": {"xpath": "//a", "each": {"xpath": "//b", "gt": 0}}}, "is the same for each item"),
        ({"entry": {"xpath": "/a", "gt": 0}, "request": {"parseAs": "json"}}, 'cannot apply with "parseAs: json"'),
        ({"entry": {"path": "$", "gt": 0}, "request": {"parseAs": "xml"}}, 'use "xpath"'),
        ({"capture": {"a": "$.a"}, "request": {"parseAs": "html"}}, "use {xpath: ...}"),
        ({"capture": {"a": {"xpath": "//"}}}, "invalid XPath"),
        ({"capture": {"a": {"xpath": "/a"}}, "sse": {}}, "this capture cannot apply to an SSE step"),
        ({"request": {"parseAs": "xml"}, "sse": {}}, "only ndjson can"),
    ],
    ids=ascii,
)
def test_a_mistake_is_found_at_load(flows, keys, said):
    keys = dict(keys)
    flows.flow("a", get("/", check={"body": [keys.pop("entry")]} if "entry" in keys else {}, **keys))
    assert said in flows.problems() and flows.problems().count("flows/a.yaml:") == 1


def test_without_the_extra_only_an_xpath_is_refused(flows, monkeypatch):
    monkeypatch.setitem(sys.modules, "lxml", None)
    monkeypatch.delitem(sys.modules, markup.__name__)
    flows.flow("a", served(FEED, check={"bodyText": {"contains": "sencha"}}))
    assert flows.run() == {"a": "passed"}
    flows.flow("a", served(FEED, check={"body": [{"xpath": "/a", "gt": 0}]}, capture={"a": {"xpath": "/a"}}))
    assert flows.problems().count("= pip install 'pytest-klaus[xml]'") == 2


def test_the_editor_schema_wants_one_of_path_and_xpath():
    def is_valid(**entry):
        flow = {"name": "a", "steps": [served(FEED, parse_as="xml", check={"body": [entry | {"exists": True}]})]}
        return jsonschema.Draft202012Validator(editor_schema("flow")).is_valid(flow)

    assert (is_valid(xpath="/a"), is_valid(), is_valid(xpath="/a", path="$")) == (True, False, False)
