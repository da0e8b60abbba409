"""A check that is translated gives newman's verdict, on each of many awkward bodies."""

import json

import pytest

from tests.importers.importing import Imports, collection, item, pairs, raw
from tests.importers.test_newman import newman_report, pytestmark, reply  # noqa: F401
from tests.support.api import running_api

RIGHT = {
    "id": 7, "name": "Assam tea", "price": 4.5, "ok": True, "off": False, "nil": None, "empty": [], "zero": 0,
    "tags": ["admin", "b"], "user": {"id": 3, "first-name": "Ada"}, "total": 2, "code": "5",
    "items": [{"id": 1, "kind": "tea", "sizes": [1]}, {"id": 2, "kind": "tea", "sizes": [2, 3]}],
}  # fmt: skip
WRONG = {
    "id": "7", "name": "Coffee", "price": 45, "ok": 0, "off": True, "nil": 0, "empty": [1], "zero": 1, "error": "x",
    "tags": ["administrator"], "user": {"id": 4, "more": 1}, "total": 3, "code": 6,
    "items": [{"id": 2, "kind": "cup", "sizes": [0]}],
}  # fmt: skip
AWKWARD = [
    None, True, False, 0, 7, "", "7", "admin error", "down", [], [None], [7], ["administrator"], ["tea", "down"], [{}],
    [{"id": 1}], [None, {"id": 1}], {}, {"error": "database down"}, {"length": 2, "admin": 1}, {"id": "3", "x": 1},
]  # fmt: skip
BODIES = [
    RIGHT,
    *AWKWARD,
    *(dict.fromkeys([*RIGHT, "error"], value) for value in AWKWARD),
    *(
        RIGHT | {"user": dict.fromkeys(RIGHT["user"], v), "items": [dict.fromkeys(RIGHT["items"][0], v)]}
        for v in AWKWARD
    ),
]
ANSWERS = {json.dumps(body): reply(body, **{"X-Tea": "green"}) for body in BODIES}
ANSWERS |= {"wrong": reply(WRONG, 404, **{"X-Other": "1"}), "none": "{{baseUrl}}/reply"}
ANSWERS |= {"HTML": "{{baseUrl}}/reply?Content-Type=text/html&body=error+tea"}
TRANSLATED = """
pm.response.to.have.status(200)
pm.response.to.have.status("OK")
pm.response.to.not.have.status(404)
pm.response.to.be.ok
pm.response.to.be.success
pm.response.to.not.be.error
pm.response.to.have.header("X-Tea")
pm.response.to.have.header("x-tea", "green")
pm.response.to.not.have.header("X-Other")
pm.response.to.have.jsonBody("user.id", 3)
pm.response.to.not.have.jsonBody("error")
pm.response.to.have.body(/Assam/)
pm.response.to.have.jsonSchema({type: "object", properties: {id: {type: "integer"}}})
pm.expect(tv4.validate(j, {properties: {id: {type: "number"}}})).to.be.true
pm.expect(pm.response).to.have.status(200)
pm.expect(pm.response.code).to.be.oneOf([200, 201])
pm.expect(pm.response.code).to.be.below(300)
pm.expect(pm.response.status).to.eql("OK")
pm.expect(pm.response.headers.get("X-Tea")).to.include("gre")
pm.expect(pm.response.text()).to.include("Assam").and.to.include("tea")
pm.expect(pm.response.text()).to.not.include("error")
pm.expect(j.id).to.eql(7)
pm.expect(j.id).to.be.a("number")
pm.expect(j.name).to.equal('Assam' + ` ${"tea"}`)
pm.expect(j.name).to.not.equal("Coffee")
pm.expect(j.name).to.match(/^assam\\s\\w{3}$/i)
pm.expect(j.name).to.have.string("tea")
pm.expect(j.name).to.include("tea")
pm.expect(j.name.toLowerCase()).to.eql("assam tea")
pm.expect(j.name.split(" ")[0]).to.eql("Assam")
pm.expect(j.tags).to.include("admin")
pm.expect(j.tags).to.not.include("administrator")
pm.expect(j.tags).to.have.members(["b", "admin"])
pm.expect(j.tags).to.include.members(["b"])
pm.expect(j.tags).to.deep.equal(["admin", "b"])
pm.expect(j.tags).to.be.an("array").that.has.lengthOf(2)
pm.expect(j.tags.length).to.be.above(1)
pm.expect(j.tags).to.have.length.of.at.least(2)
pm.expect(j.price).to.be.within(4, 5)
pm.expect(j.price).to.be.closeTo(4.4, 0.2)
pm.expect(j.name.slice(-3)).to.eql("tea")
pm.expect(j.name.substring(6)).to.eql("tea")
pm.expect(j.name.substring(-3)).to.eql("Assam tea")
pm.expect(j.name.substring(5, 0)).to.eql("Assam")
pm.expect(j.name.substring(2, -1)).to.eql("As")
pm.expect(j.ok).to.be.true
pm.expect(j.ok).to.be.ok
pm.expect(j.zero).to.not.be.ok
pm.expect(j.off).to.be.false
pm.expect(j.nil).to.be.null
pm.expect(j.nil).to.not.exist
pm.expect(j.error).to.not.exist
pm.expect(j.error).to.be.undefined
pm.expect(j.items[1].error).to.be.undefined
pm.expect(j.user["first-name"]).to.exist
pm.expect(j.empty).to.be.empty
pm.expect(j).to.not.have.property("error")
pm.expect(j).to.have.property("user").that.has.property("id", 3)
pm.expect(j).to.have.nested.property("items[1].id", 2)
pm.expect(j.user).to.have.all.keys("id", "first-name")
pm.expect(j.user).to.include.keys(["first-name"])
pm.expect(j.user).to.have.any.keys("first-name", "nickname")
pm.expect(j.user).to.include({id: 3})
pm.expect(j.user).to.eql({id: pm.environment.get("three"), "first-name": pm.variables.get("who")})
pm.expect(j.code).to.eql(pm.environment.get("five"))
pm.expect(j.user.id).to.eql(parseInt(pm.environment.get("five")) - 2)
pm.expect(j.items.length).to.eql(j.total)
pm.expect(j.items[j.items.length - 1].kind).to.eql("tea")
pm.expect(j.items.map(x => x.id)).to.eql([1, 2])
pm.expect(j.items.find(x => x.id === 2).kind).to.eql("tea")
pm.expect(j.items.filter(x => x.kind === "tea").length).to.eql(2)
pm.expect(j.items.some(function (x) { return x.id === 1; })).to.be.true
pm.expect(j.items.every(x => x.kind === "tea")).to.be.true
pm.expect(typeof j.id === "number").to.be.true
pm.expect(typeof j.id).to.eql("number")
pm.expect(Object.keys(j.user)).to.include("first-name")
j.items.forEach(x => { pm.expect(x.kind).to.eql("tea"); pm.expect(x).to.have.property("id") })
j.items.forEach(x => x.sizes.forEach(size => pm.expect(size).to.be.above(0)))
j.empty.forEach(x => pm.expect(x).to.eql(0))
["first-name", "id"].forEach(key => pm.expect(j.user).to.have.property(key))
const {name: title} = j; pm.expect(title).to.eql("Assam tea")
if (j.off) { pm.expect(j.total).to.eql(0) } else { pm.expect(j.total).to.eql(2) }
if (pm.response.code === 404) pm.expect(j).to.not.have.property("error")
tests["a"] = responseCode.code === 200
tests["a"] = responseCode.code === 200 || responseCode.code === 201
tests["a"] = responseBody.has("Assam")
tests["a"] = JSON.parse(responseBody).user.id == "3"
tests["a"] = postman.getResponseHeader("X-Tea")
tests["a"] = j.ok
tests["a"] = _.has(j, "items[1].id")
tests["a"] = !j.error
tests["a"] = j.name !== "Coffee"
tests["a"] = !j.hasOwnProperty("error")
tests["a"] = /tea/.test(j.name)
tests["a"] = tv4.validate(j, {properties: {id: {type: "number"}}})
pm.expect(j.items.length).to.be.above(0)
pm.expect(j.length).to.be.above(0)
pm.expect(j).to.have.lengthOf(1)
pm.expect(j).to.include("error")
pm.expect(j).to.not.include("error")
pm.expect(j).to.be.an("object")
pm.expect(j).to.not.be.empty
pm.expect(j.tags).to.not.have.lengthOf(0)
pm.expect(j.tags.length).to.not.eql(0)
pm.expect(j.error.x).to.be.undefined
pm.expect(j.user.x).to.be.undefined
pm.expect(j.user?.x).to.be.undefined
pm.expect(j.user).to.not.have.property("x")
pm.expect(j.user).to.not.have.nested.property("a.b")
pm.expect(j.user).to.not.have.keys("id")
pm.expect(j.user).to.not.include({id: 4})
pm.expect(j.tags).to.have.string("admin")
pm.expect(j.name).to.not.have.string("Coffee")
pm.expect(j.name).to.not.match(/^down/)
pm.expect(j.name).to.match(/\\w+/)
pm.expect(j.id).to.match(/^\\d+$/)
pm.expect(j.id).to.not.be.null
pm.expect(j.id).to.not.be.undefined
pm.expect(j.id).to.not.be.a("string")
pm.expect(j.id).to.not.be.above(9)
pm.expect(j.id).to.not.be.oneOf([1, "a"])
pm.expect(j.id).to.be.oneOf([7, "a"])
pm.expect(j.id).to.equal(j.total)
pm.expect(j.id).to.eql(j.total)
pm.expect(j.id).to.not.equal(j.total)
pm.expect(j.id).to.be.above(j.total)
pm.expect(j.tags).to.include(7)
pm.expect(j.tags).to.be.an("array").that.includes("admin")
pm.expect(j.tags).to.be.an("array").that.does.not.include("root")
pm.expect(j.tags).to.not.have.members(["b"])
pm.expect(j.tags[0]).to.exist
pm.expect(j.tags[0]).to.be.undefined
pm.expect(j.tags[0]).to.be.a("string")
pm.expect(j.items).to.deep.include({id: 1})
pm.expect(j.items.map(x => x.id)).to.include(1)
pm.expect(j.items.find(x => x.id === 9)).to.be.undefined
pm.expect(Object.keys(j).length).to.be.above(0)
pm.expect(Object.keys(j.user)).to.have.lengthOf(2)
pm.expect(JSON.stringify(j)).to.include("tea")
pm.expect(j.name || "nil").to.not.eql("nil")
pm.expect(j.ok ? j.user.id : 3).to.eql(3)
pm.expect(pm.response.headers.get("X-Other")).to.not.eql("1")
pm.expect(pm.response.headers.get("X-Other")).to.include("1")
pm.response.to.have.jsonBody("nil")
pm.response.to.have.jsonBody()
pm.response.to.be.json
pm.response.to.have.jsonSchema({dependencies: {id: ["nil"]}, properties: {name: {type: "string", nullable: true}}})
pm.response.to.have.jsonSchema({properties: {tags: {items: [{const: "admin"}]}, id: {writeOnly: true}}})
tests["a"] = tv4.validate(j, {properties: {id: {minimum: 5, exclusiveMinimum: true}, name: {format: "url", const: 1}}})
j.items.forEach(x => pm.expect(x.secret).to.be.undefined)
j.items.forEach(x => pm.expect(x).to.not.have.property("secret"))
j.items.forEach(x => pm.expect(x.kind).to.match(/^t[a-z]+$/))
j.items.forEach(x => { pm.expect(x.kind).to.be.a("string"); pm.expect(x.kind).to.include("te") })
j.tags.forEach(x => pm.expect(x).to.not.eql("administrator"))
j.tags.forEach(x => {})
var unused = j.user.id
if (j.user) { pm.expect(j.user.id).to.eql(3) }
if (j.user.id) { pm.expect(j.error.x).to.be.undefined }
if (j.items.length > 0) { first = j.items[0]; pm.expect(first).to.have.property("kind") }
if (!j.items) return; pm.expect(j.items).to.not.be.empty
if (!pm.environment.get("skip")) { pm.expect(j.id).to.eql(7); pm.expect(j.name).to.match(/^A\\w{4} /) }
if (!(environment.skip)) { tests["a"] = j.hasOwnProperty("user") && Number.isInteger(j.user.id) }
if (pm.environment.get("inCollection")) { pm.expect(j.id).to.eql(0) }
pm.expect(pm.response.code).to.eql(pm.environment.get("unset") || 200)
pm.expect(pm.environment.get("never")).to.exist
pm.expect(j.error).to.eql(pm.environment.get("never"))
pm.expect(j.name).to.eql(JSON.parse(pm.request.body.raw).tea.name)
pm.expect(j.user["first-name"]).to.eql(JSON.parse(pm.request.body.raw).by)
tests["a"] = j.items.length > 0
tests["a"] = !(j.items.length > 0)
tests["a"] = j.items.length == 2
tests["a"] = j.id == 7
tests["a"] = j.id != 7
tests["a"] = j.code == environment.five
tests["a"] = j.name != "administrator"
tests["a"] = j.nil == null
tests["a"] = j.user && j.user.id === 3
tests["a"] = !j.error || j.error.x === 1
tests["a"] = "id" in j.user
tests["a"] = Array.isArray(j.tags)
tests["a"] = typeof j.user === "object"
tests["a"] = typeof j.id !== "undefined"
tests["a"] = j.tags.includes("admin")
tests["a"] = !j.tags.includes("admin")
tests["a"] = j.name.startsWith("Assam")
tests["a"] = j.name.trim().length > 0
tests["a"] = /^\\d{4}-\\d\\d/.test(j.name) === false
""".strip().split("\n")  # fmt: skip
LEFT_OUT = """
pm.expect(j.price * 2).to.eql(9)
pm.expect(Math.round(j.price)).to.eql(5)
pm.expect(Math.round(0 - j.price)).to.eql(-4)
pm.expect(Math.floor(0 - j.price)).to.eql(-5)
pm.expect(Math.ceil(0 - j.price)).to.eql(-4)
pm.expect(parseInt(0 - j.price)).to.eql(-4)
pm.expect(j.total % 2).to.eql(0)
pm.expect(j.user.id - 1).to.eql(j.items.length)
for (const x of j.items) pm.expect(x.kind).to.not.eql("cup")
tests["a"] = j.code == environment.five && j.price < 5
tests["a"] = j.total + 3 !== environment.five && j.off === false
pm.expect(j.id).to.be.below(pm.environment.get("five"))
pm.expect(j.id && j.name).to.be.true
pm.expect(String(j.id)).to.eql("7")
pm.expect(j.items).to.have.members([{id: 1}])
pm.expect(j.items.some(x => x.id === 9)).to.not.be.true
j.items.forEach(x => pm.expect(x.tags).to.include("admin"))
pm.response.to.have.jsonSchema({properties: {name: {format: "url"}}})
tests["a"] = j.id == 1
var n = 0; j.items.forEach(x => { pm.expect(n).to.eql(x.id); n = x.id })
if (j.ok) { var n = 7 } else { var n = 8 } pm.expect(j.id).to.eql(n)
if (j.id < 5) { pm.expect(j.ok).to.be.true }
if (mystery) return; pm.expect(j.id).to.eql(7)
pm.globals.set("sum", mystery()); if (pm.globals.get("sum")) pm.expect(j.id).to.eql(7)
checkEverything(j)
""".strip().split("\n")  # fmt: skip
# As the manual says: JavaScript reads a list as text, loops over a text, or stops before an item that is null.
STRICTER = {
    "match(": ("[",),
    ".test(": ("[",),
    " == ": ("[",),
    "for (const": ('"items": ""',),
    ".some(": ("null",),
}
ENVIRONMENT = pairs(three=3, five="5", who="Ada")
BODY = raw('{"tea": {"name": "Assam tea"}, "by": "{{who}}"}')


def as_test(line):
    """For one pm.test, so that a line that throws takes no other with it."""
    reads = "" if "j" not in line.replace("json", "") else "var j = pm.response.json();"
    return f"{reads}\n{line}"


def imported(imports, lines, values):
    tests = (
        item(str(n), "{{url}}", "POST", f"pm.test('t', () => {{{as_test(line)}\n}})", body=BODY)
        for n, line in enumerate(lines)
    )
    return imports.load(collection(*tests, variable=pairs(inCollection="1")), {"name": "test", "values": values})


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """For each line and answer: whether it passes in newman, and the status of its step."""
    with running_api() as api:
        imports = Imports(tmp_path_factory.mktemp("verdicts"), api)
        values = [*ENVIRONMENT, *pairs(baseUrl=api.url, url=api.url)]
        end = "if (Object.values(tests).some(ok => !ok)) throw new Error('false')"
        script = "\n".join(
            f"pm.test('{n}', () => {{ const tests = {{}}; (() => {{{as_test(line)}\n}})(); {end} }});"
            for n, line in enumerate(TRANSLATED)
        )
        asked = (item(str(n), url, "POST", script, body=BODY) for n, url in enumerate(ANSWERS.values()))
        suites = newman_report(imports, collection(*asked, variable=pairs(inCollection="1")), {"values": values})
        theirs = {
            (int(case.get("name")), int(suite.get("name"))): len(case) == 0
            for suite in suites
            for case in suite.iter("testcase")
        }
        assert imported(imports, TRANSLATED, values)["notImported"] == []
        imports.write(
            "rows.json", json.dumps([{"url": url.replace("{{baseUrl}}", api.url)} for url in ANSWERS.values()])
        )
        imports.write("flows/shop.yaml", "data: ../rows.json\n" + imports.read("flows/shop.yaml"))
        imports.run()
        ours = {(int(line["step"]), line["iteration"] - 1): line["status"] for line in imports.all_lines()}
        return {key: (passed, ours[key]) for key, passed in theirs.items()}


@pytest.mark.parametrize("line", TRANSLATED)
def test_the_same_verdict_on_every_body(verdicts, line):
    found = {name: verdicts[TRANSLATED.index(line), number] for number, name in enumerate(ANSWERS)}
    assert [name for name, (theirs, ours) in found.items() if not theirs and ours not in ("failed", "error")] == []
    excuses = [sign for part, signs in STRICTER.items() if part in line for sign in signs]
    stricter = [name for name, (theirs, ours) in found.items() if theirs and ours != "passed"]
    assert [name for name in stricter if name == json.dumps(RIGHT) or not any(sign in name for sign in excuses)] == []


def test_nearly_every_check_both_passes_and_fails(verdicts):
    outcomes = [{verdicts[line, answer][0] for answer in range(len(ANSWERS))} for line in range(len(TRANSLATED))]
    assert [line for line, seen in zip(TRANSLATED, outcomes, strict=True) if len(seen) < 2] == [
        'pm.expect(pm.environment.get("never")).to.exist'
    ]


@pytest.mark.parametrize("line", LEFT_OUT)
def test_what_cannot_be_said_is_left_to_do(imports, line):
    url = reply(RIGHT).replace("{{baseUrl}}", imports.api.url)
    assert imported(imports, [line], [*ENVIRONMENT, *pairs(url=url)])["notImported"]
    assert imports.parsed()["steps"][0]["todo"] and imports.run() == {"Shop": "skipped"}
