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


def newman_report(imports, written, environment):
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
    return ElementTree.fromstring(imports.read("newman.xml"))


def newman(imports, written, environment):
    """Whether each request passed, by its name."""
    suites = newman_report(imports, written, environment)
    return {
        suite.get("name").rpartition(" / ")[2]: suite.get("failures") == suite.get("errors") == "0" for suite in suites
    }


def verdicts(imports):
    return {name.rpartition(" / ")[2]: status == "passed" for name, status in imports.statuses().items()}


def reply(body, status=200, **headers):
    return "{{baseUrl}}/reply?" + urlencode({"status": status, "body": json.dumps(body)} | headers)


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
            item("escaped", url(), "POST", body=raw('{"s": "{{note}}"}')),
            item("named", url("{{path_{{stage}}}}")),
            item("delete", "{{baseUrl}}/reply?status=302&Location=/echo/on", "DELETE", body=raw("{}")),
            item("put", "{{baseUrl}}/reply?status=307&Location=/echo/on", "PUT", body=raw("{}")),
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
        variable=[*pairs(hidden="1", shadowed="collection", nested="<{{who}}>", token=""), off,
                  *pairs(note=r"one\ntwo", stage="dev", path_dev="d")],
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
    assert imports.losses == [
        'nothing defines "nobody" by then; give it a value in the environment file',
        "{{path_{{stage}}}} is always read as {{path_dev}}, whatever the environment",
    ]
    assert verdicts(imports) == by_newman
    for ours, theirs in zip(imports.received(exact_forms=False), sent, strict=True):
        # Each flow has its own cookie jar, and sends no Referer after a redirect.
        left_out = ["referer"] if "cookie" in dict(ours["headers"]) else ["referer", "cookie"]
        theirs["headers"] = [header for header in theirs["headers"] if header[0] not in left_out]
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
