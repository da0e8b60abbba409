"""What becomes of a Postman collection, where newman cannot be the judge."""

import re

import pytest

from tests.importers.importing import auth, collection, events, folder, item, pairs, raw

URL = "https://shop.test/a"


def test_it_reads_as_if_written_by_hand(imports):
    login = """
        pm.test("signed in", function () {
            pm.response.to.have.status(200);
            pm.expect(pm.response.json().user.name).to.eql(pm.environment.get("who"));
        });
        pm.environment.set("token", pm.response.json().token);
    """
    body = raw('{\r\n  "user": "{{who}}",\r\n  "password": "{{password}}"\r\n}')
    imports.load(
        collection(
            folder("Sign in", item("login", "{{baseUrl}}/login", "POST", login, body=body)),
            folder("Orders", item("list", "{{baseUrl}}/orders?page=1", auth=auth("bearer", token="{{token}}"))),
        ),
        {"name": "Staging", "values": pairs(baseUrl="https://shop.test", who="Ada", password="pw-1234", token="stale")},
    )
    assert imports.read("flows/environments/staging.yaml") == (
        'baseUrl: https://shop.test\nwho: Ada\npassword: "{{env.API_PASSWORD}}"\n'
    )
    assert imports.read("flows/01-sign-in.yaml") == (
        "name: Sign in\nenv: staging\nsecrets: [token]\nhttp: {cookies: true, followRedirects: true}\nsteps:\n"
        "  - name: login\n"
        "    request:\n"
        "      method: POST\n"
        '      url: "{{baseUrl}}/login"\n'
        '      body: {user: "{{who}}", password: "{{password}}"}\n'
        "    capture: {token: $.token}\n"
        "    assert:\n"
        "      status: 200\n"
        "      body:\n"
        '        - {path: $.user.name, equals: "{{who | typed}}"}\n'
    )
    assert imports.parsed(1)["needs"] == ["01-sign-in.yaml"]


def test_version_2_0(imports):
    basic = {"type": "basic", "basic": {"username": "ada", "password": "pw-1234"}}
    written = item("a", URL, header="X-A: 1\n// X-Off: 2", auth=basic)
    written["event"] = [{"listen": "test", "script": {"exec": "tests['ok'] = responseCode.code === 204;"}}]
    imports.load({"collection": collection(written)})
    (step,) = imports.parsed()["steps"]
    assert step["request"]["headers"] == {"X-A": "1"}
    assert step["request"]["auth"] == {"basic": {"username": "ada", "password": "{{env.API_PASSWORD_A}}"}}
    assert step["assert"] == {"status": 204}


@pytest.mark.parametrize(
    "script",
    [
        "pm.expect(pm.response.json().a).to.satisfy(a => a > 1)",
        "pm.expect(pm.response.json().a).to.equal({b: 1})",
        "pm.expect(pm.response.json().a).to.be",
        "pm.expect(pm.response.json().a === 1)",
        "pm.expect(1).to.eql(2)",
        "tests['never'] = false",
        "pm.expect.fail('no')",
        "pm.expect(pm.response.json().a).to.match(/(?<!/)",
        "pm.expect(pm.response.responseTime).to.be.above(5)",
        "pm.expect(pm.cookies.get('a')).to.eql('b')",
        "pm.response.to.have.jsonSchema({type: 'object', requierd: ['a']})",
        "pm.test('named', check)",
        "if (mystery()) { pm.response.to.have.status(201) }",
        "let n = 1; while (more()) n++; pm.expect(pm.response.json().a).to.eql(n)",
        "const l = [1]; l.push(2); pm.expect(pm.response.json().a).to.eql(l)",
        "function check() { pm.response.to.have.status(201) }",
        "pm.response.json().a.forEach((x, i) => pm.expect(x.n).to.eql(i))",
        "pm.response.json().a.forEach(x => pm.expect(x.n).to.eql(x.m))",
        "pm.response.json().a.forEach(x => { if (x.on) pm.expect(x.n).to.eql(1) })",
        "pm.expect(pm.response.json().a.some(x => x.n === 1) || mystery).to.be.true",
        "pm.sendRequest('https://shop.test/', (e, r) => pm.expect(r.code).to.eql(200))",
        "require('fs').writeFileSync('ran', '')",
        "pm.expect(" + "(" * 3000 + "1" + ")" * 3000 + ").to.eql(pm.response.code)",
        "let a = 'aa';" + "a = a + a;" * 50 + "pm.expect(pm.response.text()).to.eql(a)",
    ],
    ids=lambda script: script[:60],
)
def test_a_lost_assertion_is_listed_and_left_as_a_comment(imports, script):
    imports.load(collection(folder("F", item("get it", URL, test=f"pm.response.to.be.ok;\n{script}"))))
    (step,) = imports.parsed()["steps"]
    assert step["assert"] == {"status": 200} or ("forEach" in script and list(step["assert"]) == ["status", "body"])
    assert ("todo" in step) is ("writeFileSync" not in script)
    assert imports.report["notImported"][-1]["place"].startswith("F / get it")
    assert "\n  # Not imported (F / get it" in imports.read("flows/f.yaml")
    assert not (imports.folder / "ran").exists()


def test_a_script_that_parses_the_body_asks_for_json(imports):
    imports.load(collection(item("a", f"{imports.api.url}/reply?body=oops", test="const j = pm.response.json();")))
    assert imports.run() == {"Shop": "failed"}


def test_an_inherited_script_is_listed_once(imports):
    imports.load(collection(item("a", URL), item("b", URL), event=events(before="\nsign()")))
    assert [loss["place"] for loss in imports.report["notImported"]] == ["the collection, pre-request script, line 2"]
    assert imports.read("flows/shop.yaml").count("#   sign()\n") == 1


def test_a_value_that_is_made_up_stays_the_same_across_folders(imports):
    url = f"{imports.api.url}/echo"
    before = "const id = pm.variables.replaceIn('{{$guid}}'); pm.globals.set('a', id); pm.globals.set('b', `x${id}`)"
    imports.load(
        collection(
            folder("Make", item("make", url + "/{{a}}/{{$guid}}", before=before)),
            folder("Use", item("use", url + "/{{b}}")),
            folder("Other", item("other", url)),
        )
    )
    assert imports.run() == {"Make and Use": "passed", "Other": "passed"}
    (_, _, made, other), (_, _, used), _ = (request["path"] for request in imports.received())
    assert used == f"x{made}" and len(made) == len(other) == 36 and made != other


def test_the_usual_ways_to_make_up_a_value(imports):
    made = {
        "Date.now()": r"\d{13}",
        "Math.floor(new Date().getTime() / 1000)": r"\d{10}",
        "new Date().toISOString().split('T')[0]": r"\d{4}-\d\d-\d\d",
        "'user' + Math.floor(Math.random() * 10)": r"user\d",
        "_.random(3, 4)": "[34]",
        "require('uuid').v4()": "[0-9a-f-]{36}",
    }
    before = "\n".join(f"pm.variables.set('v{number}', {code});" for number, code in enumerate(made))
    body = " ".join(f"{{{{v{number}}}}}" for number in range(len(made)))
    body += " {{$timestamp}} {{$randomInt}} {{$randomEmail}} {{$randomBoolean}}"
    test = "pm.expect(pm.response.responseTime).to.be.below(60000); pm.globals.set('c', pm.cookies.get('a'))"
    url = f"{imports.api.url}/reply?Set-Cookie=a=1"
    imports.load(collection(item("a", url, "POST", test, before, body=raw(body, "text"))))
    assert (imports.run(os_variables={"API_SET_COOKIE_A": "a=1"}), imports.losses) == ({"Shop": "passed"}, [])
    expected = [*made.values(), r"\d{10}", r"\d+", r"\w+@example\.com", "(true|false)"]
    assert re.fullmatch(" ".join(expected), imports.api.bodies[0].decode())
    (step,) = imports.parsed()["steps"]
    assert (step["assert"], step["capture"]) == ({"duration": {"maxMs": 60000}}, {"c": {"cookie": "a"}})


def test_a_check_sees_the_value_from_before_its_steps_capture(imports):
    script = """
        pm.test("grew", () => pm.expect(pm.response.json().count).to.eql(pm.globals.get("n") + 1));
        pm.globals.set("n", pm.response.json().count);
        pm.test("is set", () => pm.expect(pm.globals.get("n")).to.be.above(1));
    """
    url = f"{imports.api.url}/count"
    first = item("first", url, test='pm.globals.set("n", pm.response.json().count)')
    imports.load(collection(first, item("second", url, test=script), item("third", url, test=script)))
    assert (imports.run(), imports.losses) == ({"Shop": "passed"}, [])


def test_no_credential_is_written(imports):
    script = """
        pm.expect(pm.response.json().echo).to.include("Leak-2");
        pm.expect(pm.response.json().refreshToken).to.eql("Leak-3");
        pm.expect(pm.response.json().apiKey.trim()).to.eql("Leak-13");
        pm.expect(pm.response.json().sessionToken).to.not.eql("Leak-16");
        pm.environment.set("clientSecret", "Leak-4");
        pm.environment.set("basic", btoa("ada:" + "Leak-14"));
        sign(CryptoJS.HmacSHA256(body, "Leak-5"));
        login({user: "ada", pin: "Leak-6"}); // as Leak-1
        login(/* password: Leak-15 */ {otp: 90210777});
    """
    headers = pairs(A="{{plain}}", B="{{clientSecret}}", Authorization="Basic {{basic}}")
    headers.append({"key": "X-Off", "value": "Leak-7", "disabled": True})
    graphql = {"mode": "graphql", "graphql": {"query": 'mutation { login(password: "Leak-8") { id } }'}}
    written = collection(
        item("with Leak-1", "https://ada:Leak-9@shop.test/Leak-1", test=script, description="password: Leak-10"),
        item("b", URL, "POST", header=headers, body=graphql),
        item("c", "{{db}}/eyJhbGciOiJMZWFr.Leak-11.x", auth=auth("awsv4", secretKey="Leak-12")),
        item("d", URL, auth=auth("bearer", token="{{outer}}")),
        variable=[*pairs(outer="{{inner}}", inner="Leak-1", db="https://bob:Leak-0@shop.test")],
    )
    imports.load(written, {"name": "e", "values": [{"key": "plain", "value": "Leak-2", "type": "secret"}]})
    assert "leak-" not in imports.written.lower() and "90210777" not in imports.written
    assert "TGVhay" not in imports.written and "YWRhOk" not in imports.written


def test_nor_one_in_a_body_that_stays_text_or_that_a_description_quotes(imports):
    signed = pairs(**{"X-Signature": "1"})
    basic = auth("basic", username="ada", password="tiger")
    oauth1 = auth("oauth1", consumerSecret="Leak-3", token="Leak-4")
    written = collection(
        item("a", URL, "POST", header=signed, body=raw('{"roles": ["x"], "password": "Leak-1"}')),
        item("b", URL, "POST", body=raw('{"token": {"value": "Leak-2"}}')),
        item("c", URL, auth=basic, description="It sends Basic YWRhOnRpZ2Vy"),
        item("d", URL, auth=oauth1, description="Sign with Leak-3 and Leak-4"),
    )
    imports.load(written)
    assert not re.search("Leak-|tiger|YWRhOn", imports.written)


def test_names_of_things_are_no_credentials(imports):
    script = 'pm.sendRequest("https://shop.test/design?by=author");'
    body = raw('{"author": "Ada Lovelace", "key": "PROJ-12"}')
    imports.load(collection(folder("Auth: Digest", item("Token: refresh", URL, "POST", script, body=body))))
    assert "***" not in imports.written and imports.report["osVariables"] == []


def test_a_collection_cannot_ask_for_an_os_variable(imports, monkeypatch):
    monkeypatch.setenv("PRIVATE", "from the machine")
    url = f"{imports.api.url}/echo"
    test = r"""pm.globals.set("s", pm.response.json().method + "' ~ env.PRIVATE ~ '}} {{env.PRIVATE}} \\")"""
    body = raw("{{env.PRIVATE}} {{ env.PRIVATE | base64 }} {{PRIVATE}} {{s}}", "text")
    variables = [{"key": "PRIVATE", "value": "", "type": "secret"}]
    imports.load(collection(item("a", url, test=test), item("b", url, "POST", body=body), variable=variables))
    assert imports.run(os_variables={"API_PRIVATE": "given"}) == {"Shop": "passed"}
    assert imports.api.bodies[-1].decode() == (
        "{{env.PRIVATE}} {{ env.PRIVATE | base64 }} given GET' ~ env.PRIVATE ~ '}} {{env.PRIVATE}} \\"
    )


def test_each_environment_gets_a_file(imports):
    def environment(name, **values):
        return {"name": name, "values": pairs(**values)}

    imports.load(
        collection(item("a", "{{url}}/{{v}}"), variable=pairs(v="v1")),
        environment("dev", url="https://dev.test", key="k", apiKey="dev-key-1"),
        environment("prod", url="https://prod.test", v="v2", apiKey="prod-key-1"),
        environment("g", everywhere="1") | {"_postman_variable_scope": "globals"},
    )
    assert imports.parsed()["env"] == "dev"
    assert imports.read("flows/environments/prod.yaml") == (
        'everywhere: "1"\nv: v2\nurl: https://prod.test\napiKey: "{{env.API_KEY_2}}"\n'
    )


@pytest.mark.parametrize(("other", "name"), [("https://pay.test", "payUrl"), ("http://127.0.0.1:1", "otherUrl")])
def test_base_url_does_not_name_a_second_host_beside_the_collections_own_variable(imports, other, name):
    written = collection(item("a", other), item("b", "{{base_url}}/b"), variable=pairs(base_url="https://shop.test"))
    report = imports.load(written)
    assert imports.environment() == {"base_url": "https://shop.test", name: other}
    assert [step["request"]["url"] for step in imports.parsed()["steps"]] == [f"{{{{{name}}}}}", "{{base_url}}/b"]
    assert report["remarks"] == [
        "The URLs start with {{base_url}}, as in the collection.",
        "To test a Python app through klaus_app, set base_url to http://testserver in flows/environments/shop.yaml.",
    ]


@pytest.mark.parametrize(
    "urls", [["{{baseUrl}}/a"], [URL, URL, "{{files}}/a"], [URL, "{{scheme}}://files.test", "{{scheme}}://files.test"]]
)
def test_the_commonest_origin_is_base_url(imports, urls):
    variables = pairs(files="https://files.test", scheme="https")
    variables += pairs(baseUrl="https://shop.test") if URL not in urls else []
    report = imports.load(collection(*(item("a", url) for url in urls), variable=variables))
    assert (imports.environment()["baseUrl"], report["remarks"]) == ("https://shop.test", [])


def test_odd_items_stop_nothing(imports):
    odd = [7, {"name": "no request"}, item("loop", "{{a}}"), item("mode", URL, "POST", body={"mode": "x", "x": 1})]
    odd += [item("header", URL, header=pairs(**{"a b": "c"})), item("bomb", URL + "{{b0}}"), folder("empty")]
    variables = pairs(a="{{b}}", b="{{a}}", **{f"b{n}": f"{{{{b{n + 1}}}}}" * 9 for n in range(15)}, b15="x")
    imports.load(
        collection(folder("F", *odd, item("off", URL) | {"disabled": True}, item("fine", URL)), variable=variables)
    )
    steps = imports.parsed()["steps"]
    assert [step["name"] for step in steps if "request" in step] == ["bomb", "fine"]
    assert [step["name"] for step in steps if "todo" in step] == ["F", "no request", "loop", "mode"]
    places = [loss["place"] for loss in imports.report["notImported"]]
    assert places[:5] == ["F", "F / no request", "F / loop", "F / mode", "F / header"]
    assert "variable b0" in places


def test_a_message_about_a_credential_is_none(imports):
    script = """
        pm.expect(pm.response.json().errors.password).to.eql("is too short");
        pm.expect(pm.response.json().token_type).to.eql("Bearer");
        pm.expect(pm.response.headers.get("Set-Cookie")).to.include("HttpOnly");
    """
    assert imports.load(collection(item("a", URL + "?pageToken=abc123&key=name", test=script)))["osVariables"] == []


@pytest.mark.parametrize("value", ["right-pw-1", "", None], ids=["given", "empty", "undefined"])
def test_a_variable_gets_the_plain_name_and_a_literal_that_of_its_request(imports, value):
    url = f"{imports.api.url}/echo"
    wrong = item("Wrong password", url, "POST", body=raw('{"password": "wrong-password"}'))
    wrong_key = item("Bad key", url, auth=auth("apikey", key="X-Api-Key", value="wrong-key-1"))
    login = item("Login", url, "POST", body=raw('{"password": "{{password}}", "key": "{{apiKey}}"}'))
    values = pairs(apiKey="right-key-1") + ([] if value is None else pairs(password=value))
    report = imports.load(collection(folder("Auth", wrong, wrong_key, login)), {"name": "Local", "values": values})
    assert {variable["name"]: variable["place"] for variable in report["osVariables"]} == {
        "API_KEY": 'environment "Local", variable apiKey',
        "API_PASSWORD": 'environment "Local", variable password',
        "API_KEY_BAD_KEY": "Auth / Bad key",
        "API_PASSWORD_WRONG_PASSWORD": "Auth / Wrong password",
    }
    imports.run(os_variables={variable["name"]: variable["name"].lower() for variable in report["osVariables"]})
    first, second, third = imports.received()
    assert first["body"] == [("password", "api_password_wrong_password")]
    assert ("x-api-key", "api_key_bad_key") in second["headers"]
    assert third["body"] == [("password", "api_password"), ("key", "api_key")]


def test_a_literal_that_is_shared_is_not_named_after_a_request(imports):
    items = [item(name, URL, "POST", body=raw('{"pwd": "right-pw-1", "token": "shared-1"}')) for name in "ab"]
    items.append(item("c with pin-4711", URL, "POST", body=raw('{"pin": "pin-4711"}')))
    report = imports.load(collection(*items, variable=pairs(password="right-pw-1")))
    assert [variable["name"] for variable in report["osVariables"]] == ["API_PASSWORD", "API_TOKEN", "API_PIN_C_WITH"]
    assert imports.parsed()["steps"][0]["request"]["body"] == {
        "pwd": "{{env.API_PASSWORD}}",
        "token": "{{env.API_TOKEN}}",
    }


def test_a_header_from_the_collections_script_is_made_up_for_each_request(imports):
    before = "pm.request.headers.add({key: 'X-Request-Id', value: pm.variables.replaceIn('{{$guid}}')});"
    url = f"{imports.api.url}/echo"
    imports.load(collection(item("a", url), item("b", url), event=events(before=before)))
    assert imports.parsed()["http"]["headers"] == {"X-Request-Id": "{{newUuid}}"}
    assert (imports.run(), imports.losses) == ({"Shop": "passed"}, [])
    first, second = (request.headers["X-Request-Id"] for request in imports.api.requests)
    assert first != second and len(first) == len(second) == 36


def test_a_credential_in_a_scripts_header_is_not_written(imports):
    imports.load(collection(item("a", URL, before="pm.request.headers.add({key: 'X-Api-Key', value: 'Leak-1'})")))
    assert imports.parsed()["steps"][0]["request"]["headers"] == {"X-Api-Key": "{{env.API_KEY_A}}"}


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("if (a) pm.request.headers.add({key: 'A', value: 'b'})", "it depends on a condition"),
        ("pm.request.headers.add({key: 'A', value: mac})", "it needs mac, which is not carried over"),
        ("pm.request.headers.add({key: 'A', value: null})", "its name or value is not text"),
        ("pm.request.headers.add({key: 'A', value: 1, disabled: true})", "it is not written as {key: ..., value: ...}"),
        ("pm.request.headers.add('A: b')", "it is not written as {key: ..., value: ...}"),
    ],
)  # fmt: skip
def test_a_header_that_cannot_be_translated_says_where_to_write_it(imports, script, why):
    imports.load(collection(item("a", URL, before=script)))
    assert imports.losses == [f'this header is left out ({why}); add it to the step\'s "headers"']
    assert "headers" not in imports.parsed()["steps"][0]["request"]


def test_other_changes_to_the_request_are_listed(imports):
    late = "pm.request.headers.add({key: 'A', value: 'b'})"
    imports.load(collection(item("a", URL, test=late, before="pm.request.headers.remove('A')")))
    assert imports.losses == [
        'pm.request.headers.remove is not carried over; make the change in the step\'s "request"',
        "a header that is added after the response is never sent",
    ]


def test_a_regex_in_a_condition_is_written_as_it_was(imports):
    script = r"if (!environment.skip) tests.a = /^\d{4}-\d\d\.\n$/.test(pm.response.json().at)"
    imports.load(collection(item("a", URL, test=script)))
    assert r"match('^\d{4}-\d\d\.\\n$')" in imports.parsed()["steps"][0]["assert"]["that"][0]


def test_a_variable_that_nothing_defines_is_undefined_to_a_script_until_it_is_given(imports):
    url = f"{imports.api.url}/echo?a={{{{skip}}}}"
    imports.load(collection(item("a", url, test="if (!pm.variables.get('skip')) pm.response.to.have.status(500)")))
    assert (imports.run(), imports.run(variables={"skip": "yes"})) == ({"Shop": "failed"}, {"Shop": "passed"})
    assert [request.query["a"] for request in imports.api.requests] == ["{{skip}}", "yes"]
