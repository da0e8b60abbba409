"""newman is the judge of what a collection sends, and of its verdicts."""

import json
import os
import shutil
import subprocess
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from tests.importers.importing import auth, collection, events, folder, item, pairs, raw
from tests.support.project import wait_until

pytestmark = pytest.mark.skipif(
    not (shutil.which("newman") or os.environ.get("KLAUS_REQUIRE_NEWMAN")), reason="needs newman on the PATH"
)


def newman(imports, written, environment):
    """Whether each request passed, by its name."""
    imports.write("collection.json", json.dumps(written))
    imports.write("environment.json", json.dumps(environment))
    command = [shutil.which("newman"), "run", "collection.json", "-e", "environment.json", "-r", "junit"]
    command += ["--reporter-junit-export", "newman.xml"]
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    report = imports.write("newman.xml", "")
    with subprocess.Popen(command, cwd=imports.folder, env=direct, stdout=subprocess.DEVNULL) as process:
        try:
            # After its report, newman may wait for a kept-alive connection to close.
            wait_until(lambda: b"</testsuites>" in report.read_bytes() or process.poll() is not None)
        finally:
            process.kill()
    suites = ElementTree.fromstring(imports.read("newman.xml"))
    return {
        suite.get("name").rpartition(" / ")[2]: suite.get("failures") == suite.get("errors") == "0" for suite in suites
    }


def verdicts(imports):
    return {name.rpartition(" / ")[2]: status == "passed" for name, status in imports.statuses().items()}


def reply(body, status=200, **headers):
    return "{{baseUrl}}/reply?" + urlencode({"status": status, "body": json.dumps(body)} | headers)


RIGHT = {
    "id": 7, "name": "Assam tea", "price": 4.5, "ok": True, "off": False, "none": None, "empty": [], "zero": 0,
    "tags": ["admin", "b"], "user": {"id": 3, "first-name": "Ada"}, "count": 2, "code": "5",
    "items": [{"id": 1, "kind": "tea", "sizes": [1]}, {"id": 2, "kind": "tea", "sizes": [2, 3]}],
}  # fmt: skip
WRONG = {
    "id": "7", "name": "Coffee", "price": 45, "ok": 0, "off": True, "none": 0, "empty": [1], "zero": 1, "error": "x",
    "tags": ["administrator"], "user": {"id": 4, "more": 1}, "count": 3, "code": 6,
    "items": [{"id": 2, "kind": "cup", "sizes": [0]}],
}  # fmt: skip
# Each holds for the first answer, and not for the second.
EXPECTATIONS = """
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
pm.expect(j.price * 2).to.eql(9)
pm.expect(Math.round(j.price)).to.eql(5)
pm.expect(Math.round(0 - j.price)).to.eql(-4)
pm.expect(Math.floor(0 - j.price)).to.eql(-5)
pm.expect(Math.ceil(0 - j.price)).to.eql(-4)
pm.expect(parseInt(0 - j.price)).to.eql(-4)
pm.expect(j.count % 2).to.eql(0)
pm.expect(j.name.slice(-3)).to.eql("tea")
pm.expect(j.name.substring(6)).to.eql("tea")
pm.expect(j.name.substring(-3)).to.eql("Assam tea")
pm.expect(j.name.substring(5, 0)).to.eql("Assam")
pm.expect(j.name.substring(2, -1)).to.eql("As")
pm.expect(j.ok).to.be.true
pm.expect(j.ok).to.be.ok
pm.expect(j.zero).to.not.be.ok
pm.expect(j.off).to.be.false
pm.expect(j.none).to.be.null
pm.expect(j.none).to.not.exist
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
pm.expect(j.user.id - 1).to.eql(j.items.length)
pm.expect(j.items.length).to.eql(j.count)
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
for (const x of j.items) pm.expect(x.kind).to.not.eql("cup")
["first-name", "id"].forEach(key => pm.expect(j.user).to.have.property(key))
const {name: title} = j; pm.expect(title).to.eql("Assam tea")
if (j.off) { pm.expect(j.count).to.eql(0) } else { pm.expect(j.count).to.eql(2) }
if (pm.response.code === 404) pm.expect(j).to.not.have.property("error")
tests["a"] = responseCode.code === 200
tests["a"] = responseCode.code === 200 || responseCode.code === 201
tests["a"] = responseBody.has("Assam")
tests["a"] = JSON.parse(responseBody).user.id == "3"
tests["a"] = j.code == environment.five && j.price < 5
tests["a"] = postman.getResponseHeader("X-Tea")
tests["a"] = j.ok
tests["a"] = j.count + 3 !== environment.five && j.off === false
tests["a"] = _.has(j, "items[1].id")
tests["a"] = !j.error
tests["a"] = j.name !== "Coffee"
tests["a"] = !j.hasOwnProperty("error")
tests["a"] = /tea/.test(j.name)
tests["a"] = tv4.validate(j, {properties: {id: {type: "number"}}})
""".strip().split("\n")  # fmt: skip


def test_the_same_verdicts(imports):
    answers = {"right": reply(RIGHT, **{"X-Tea": "green"}), "wrong": reply(WRONG, 404, **{"X-Other": "1"})}
    written = collection(
        *(
            item(f"{answer}: {line}".replace(" / ", "/")[:110], url, test=f"var j = pm.response.json();\n{script}")
            for line in EXPECTATIONS
            for script in [line if line.startswith("tests") else f"pm.test('t', () => {{\n{line}\n}});"]
            for answer, url in answers.items()
        )
    )
    environment = {"name": "test", "values": pairs(baseUrl=imports.api.url, three=3, five="5", who="Ada")}
    by_newman = newman(imports, written, environment)
    assert len(by_newman) == 2 * len(EXPECTATIONS)
    assert [name for name, passed in by_newman.items() if passed != name.startswith("right")] == []

    imports.load(written, environment)
    imports.run()

    assert imports.report["notImported"] == []
    assert imports.errors() == {}
    assert verdicts(imports) == by_newman


def shop():
    def url(*path, **keys):
        return {"raw": "for display", "host": ["{{baseUrl}}"], "path": ["echo", *path]} | keys

    query = {"query": '{ a(b: "c") { d }}', "variables": '{"w": "{{who}}"}'}
    in_query = auth("apikey", key="k", value="{{word}}", **{"in": "query"})
    off = {"key": "off", "value": "1", "disabled": True}
    form = [*pairs(b="{{who}}", a="x y&z"), off, {"key": "a", "value": "é"}]
    parts = [*form, {"key": "j", "value": "{}", "contentType": "application/json"}]
    parts += [{"key": "doc", "type": "file", "src": "notes.txt"}]
    login = """
        const {data: d} = pm.response.json();
        pm.environment.set("token", d.t);
        pm.collectionVariables.set("user id", d.users[0].id);
        pm.globals.set("greeting", "Hello " + d.users[0].name.toUpperCase());
        pm.environment.set("user", JSON.stringify(d.users[0]));
        postman.setEnvironmentVariable("tea", postman.getResponseHeader("X-Tea"));
    """
    again = 'pm.environment.set("old", pm.environment.get("token")); pm.environment.set("token", pm.response.json().t)'
    answer = {"data": {"t": "issued-1", "users": [{"id": 7, "name": "Ada"}]}}
    return collection(
        item("first", "{{host}}/echo/first", auth={"type": "noauth"}, test="pm.response.to.have.status(500)"),
        {"name": "only a URL", "request": "{{baseUrl}}/echo/plain"},
        folder(
            "Sign in",
            item("login", reply(answer, **{"X-Tea": "green"}), "POST", login, body=raw('{"password": "{{pw}}"}')),
            item("cookie", "{{baseUrl}}/reply?status=302&Location=/echo/on&Set-Cookie=a%3D1"),
            item("stay", "{{baseUrl}}/reply?status=302&Location=/x")
            | {"protocolProfileBehavior": {"followRedirects": False}},
            auth=auth("basic", username="{{who}}", password="{{pw}}"),
        ),
        folder(
            "Bodies",
            item("json", url(), "POST", body=raw('{"a": "{{greeting}}", // why\n "b": "a//b", "n": 1.50}')),
            item("bare", url(), "POST", body=raw('{"id": {{user id}}, "user": {{user}}, "in": {"n": {{three}}}}')),
            item("text", url(), "PUT", body={"mode": "raw", "raw": "{{ {{tea}} {{}} {{nobody}}"}),
            item("xml", url(), "POST", body=raw("<a>{{nested}}</a>", "xml")),
            item("form", url(), "POST", body={"mode": "urlencoded", "urlencoded": form}),
            item("parts", url(), "POST", body={"mode": "formdata", "formdata": parts}),
            item("file", url(), "POST", body={"mode": "file", "file": {"src": "notes.txt"}}),
            item("graphql", url(), "POST", body={"mode": "graphql", "graphql": query}),
            item("pruned", url(), body=raw("{}")),
            item("kept", url(), body=raw("{}")) | {"protocolProfileBehavior": {"disableBodyPruning": True}},
            item("body off", url(), "POST", body=raw("{}") | {"disabled": True}),
            auth=auth("bearer", token="{{token}}"),
        ),
        folder(
            "Addresses",
            item("query", url("é x", query=[*form, {"key": "bare", "value": None}, *pairs(plus="a+b%2F")])),
            item("path", url(":id", ":kind.json", ":unset", variable=pairs(id="{{user id}}", kind="tea"))),
            item("headers", url(), header=[*pairs(A="1", B="{{who}}"), *pairs(A="2"), off, {"key": "", "value": "x"}]),
            folder(
                "Deeper",
                item("key", url(), before='pm.variables.set("who", "Bob"); pm.environment.set("n", 1)'),
                item("key in query", url("{{who}}", "{{n}}"), auth=in_query),
                item("count", url("{{n}}"), before='pm.environment.set("n", pm.environment.get("n") + 1)'),
                item("oauth2", url(), auth=auth("oauth2", accessToken="kept-token-1", addTokenTo="header")),
                auth=auth("apikey", key="X-Door", value="door-key-1"),
                event=events('pm.test("inherited", () => pm.response.to.have.status(200))'),
            ),
            item("again", reply({"t": "issued-2"}), test=again),
            item("both", url("{{old}}", "{{token}}", "{{shadowed}}", "{{n}}"), test="pm.environment.unset('shadowed')"),
            item("unset", url("{{shadowed}}", "{{who}}"), before="pm.variables.clear()"),
            item("set", url("{{hidden}}{{new}}"), before="pm.variables.set('hidden', 2); pm.variables.set('new', 3)"),
            item("as before", url("{{hidden}}", "{{new}}"), before="pm.variables.clear()"),
        ),
        variable=[*pairs(hidden="1", shadowed="collection", nested="<{{who}}>", token=""), off],
        auth=auth("bearer", token="outer-token-1"),
    )  # fmt: skip


def test_the_same_requests(imports):
    imports.write("notes.txt", "one\n")
    values = pairs(baseUrl=imports.api.url, host=f"127.0.0.1:{imports.api.port}", who="Ada", three=3, pw="pass-word-1")
    values += [
        *pairs(shadowed="environment", word="sesame-1"),
        {"key": "nested", "value": "off", "enabled": False, "disabled": True},
    ]
    environment = {"name": "test", "values": values}
    by_newman = newman(imports, shop(), environment)
    sent = imports.received(exact_forms=False)
    secrets = {"API_PW": "pass-word-1", "API_WORD": "sesame-1", "API_DOOR": "door-key-1"}
    secrets |= {"API_TOKEN": "outer-token-1", "API_TOKEN_OAUTH2": "kept-token-1", "API_SET_COOKIE_COOKIE": "a=1"}

    report = imports.load(shop(), environment)
    imports.run(os_variables=secrets)

    assert {variable["name"] for variable in report["osVariables"]} == set(secrets)
    assert [secret for secret in secrets.values() if secret in imports.written] == []
    assert imports.losses == ['nothing defines "nobody" by then; give it a value in the environment file']
    assert verdicts(imports) == by_newman
    for ours, theirs in zip(imports.received(exact_forms=False), sent, strict=True):
        # Each flow has its own cookie jar, and sends no Referer after a redirect.
        left_out = "referer" if ours["path"][-1] == "on" or "Location" in str(ours["query"]) else "cookie"
        theirs["headers"] = [header for header in theirs["headers"] if header[0] != left_out]
        assert ours == theirs


def test_the_same_headers_from_scripts(imports):
    before = """
        pm.request.headers.add({key: "A", value: "2"});
        pm.request.headers.upsert({key: "B", value: "{{who}}"});
        pm.request.headers.upsert({key: "c", value: 3});
        pm.request.upsertHeader({key: "D", value: "to " + pm.environment.get("who")});
        pm.request.addHeader({"key": "E", "value": pm.environment.get("id")});
        pm.request.headers.add({key: "F", value: "{{who}} after " + pm.environment.get("who")});
        pm.request.headers.upsert({key: "Off", value: "on"});
        pm.environment.set("who", "Bob");
    """
    headers = [*pairs(A="1", B="old", C="old"), {"key": "Off", "value": "off", "disabled": True}]
    written = collection(
        folder("First", item("first", reply({"id": "x7"}), test='pm.environment.set("id", pm.response.json().id)')),
        folder("Second", item("second", "{{baseUrl}}/echo", before=before, header=headers)),
        event=events(before='pm.request.headers.add({key: "All", value: "yes"})'),
    )
    environment = {"name": "test", "values": pairs(baseUrl=imports.api.url, who="Ada")}
    newman(imports, written, environment)
    sent = imports.received()
    imports.load(written, environment)
    imports.run()
    assert [request["headers"] for request in imports.received()] == [request["headers"] for request in sent]
    assert imports.losses == []
    assert ("e", "x7") in sent[1]["headers"]
