"""Every kind of step gets its recorded answer, and is judged anew."""

import json
import shutil
from urllib.parse import quote

import pytest

from tests.support.project import failing, get
from tests.test_released import CASE

SECRET = {"KEY": "correct-horse"}


def body(path, **matchers):
    return {"body": [{"path": path} | matchers]}


def post(value, name="post", **keys):
    return get("/mirror", name, request={"method": "POST", "body": value}, **keys)


def reply(text, name="s", query="", **keys):
    return get(f"/reply?body={quote(text)}{query}", name, **keys)


def socket(query="", check=None, **keys):
    return {"name": "ws", "ws": {"url": "{{ws}}/socket" + query} | keys} | ({"assert": check} if check else {})


def test_assertions_and_captures_are_evaluated_anew(tape):
    tape.flow("a", post({"id": 7, "same": 7}, capture={"id": "$.id"}), get("/echo/{{id}}", "read"))
    tape.record()
    first = post({"id": 7, "same": 7}, capture={"id": "$.same"}, check=body("$.id", equals=7))
    tape.flow("a", first, get("/echo/{{id}}", "read", 201))
    assert tape.replay() == {"post": "passed", "read": "failed"}
    assert tape.steps()["post"]["replayed"] is True


def test_loops_inner_flows_and_background_streams(tape):
    inner = get("/count?{{tag}}", "in", forEach=[1, 2], capture={"n": "$.count"})
    tape.yaml("_inner.yaml", {"name": "inner", "vars": {"tag": "{{newUuid}}"}, "steps": [inner]})
    tape.yaml("_login.yaml", {"name": "login", "steps": [get("/count/login", "in", capture={"user": "$.count"})]})
    tape.flow(
        "a",
        get("/events?data=a&data=b&stay", "listen", background=True, sse={"until": {"equals": "b"}}),
        {"name": "outer", "flow": "../_inner.yaml", "forEach": ["x", "y"], "collect": {"all": "$.n"}},
        get("/count/page?{{newTimestamp}}", "page", capture={"n": "$.count"}, **{"while": "{{ n < 3 }}"}),
        post({"title": "{{title}}", "at": "{{ newDate | shift(days=1) }}"}, check=body("$.title", equals="{{title}}")),
        {"name": "sum", "wait": "listen", "assert": {"that": ["{{ all == [2, 4] and user > 0 }}"]}},
        socket("?say=hi", script=[{"expect": {"equals": "hi"}}, {"send": "{{newUuid}}"}, {"expect": {"length": 36}}]),
        vars={"title": "t {{newUuid}}", "n": 0},
        needs=["../_login.yaml"],
        data=[{"row": 1}],
    )
    assert tape.replays_alike() == {"a": "passed"}


def test_polling_does_not_wait(tape):
    tape.flow("a", get("/count", "poll", check=body("$.count", equals=3), retry={"count": 5, "intervalMs": 0}))
    tape.record()
    # A single pause would outlast the test's own timeout.
    for wanted, status in ((3, "passed"), (4, "failed")):
        tape.flow(
            "a", get("/count", "poll", check=body("$.count", equals=wanted), retry={"count": 5, "intervalMs": 10**9})
        )
        assert tape.replay() == {"poll": status}
        assert tape.steps()["poll"]["attempts"] == 3


def test_duration_is_the_recorded_time(tape):
    tape.flow("a", get("/reply?ms=60", "s"))
    tape.record()
    tape.flow("a", get("/reply?ms=60", "s", check={"duration": {"maxMs": 50}}))
    assert tape.replay() == {"s": "failed"}


def test_authentication_and_protection_do_not_apply(tape):
    grant = {"tokenUrl": "{{base}}/token", "clientId": "client", "clientSecret": "{{env.KEY}}"}
    tape.flow("a", post({}), http={"auth": {"oauth2": {"grant": "client_credentials"} | grant}})
    tape.write("environments/prod.yaml", "$protected: true\n")
    assert tape.record(os_variables={"KEY": "right-secret"}, env="prod", allow_protected=True) == {"a": "passed"}
    assert tape.replay(env="prod") == {"post": "passed"}


def test_a_call_is_not_made(tape):
    def refuse():
        raise AssertionError("no stock")

    step = {"name": "seed", "call": "seed", "with": {"n": 2}, "assert": body("$.rows", equals=2)}
    tape.flow("a", step, {"name": "no", "call": "refuse"})
    tape.replays_alike(fixtures={"seed": lambda n: {"rows": n}, "refuse": refuse})
    assert tape.steps()["no"]["assertions"][0]["message"] == "refuse: no stock"
    tape.flow("a", step | {"with": {"n": 3}})
    tape.replay()
    assert tape.errors()["seed"].endswith("body.n: recorded 2, now 3")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"method": "PUT"}, 'method: recorded "POST", now "PUT"'),
        ({"url": "{{base}}/mirror/2?key={{env.KEY}}&page=1"}, 'path: recorded "/mirror", now "/mirror/2"'),
        ({"url": "{{base}}/mirror?key={{env.KEY}}&page=2"}, 'query.page: recorded "1", now "2"'),
        ({"url": "{{base}}/mirror?key={{env.KEY}}"}, 'query.page: recorded "1", now nothing'),
        ({"body": {"n": "1", "key": "k {{env.KEY}}"}}, 'body.n: recorded 1, now "1"'),
        ({"body": {"n": 1, "key": "j {{env.KEY}}"}}, 'body.key: recorded "k ***", now "j ***"'),
    ],
)
@pytest.mark.parametrize("os_variables", [{}, SECRET])
def test_a_changed_request_is_an_error(tape, change, words, os_variables):
    request = {"method": "POST", "url": "{{base}}/mirror?key={{env.KEY}}&page=1"}
    request["body"] = {"n": 1, "key": "k {{env.KEY}}"}
    tape.flow("a", {"name": "s", "request": request})
    tape.record(os_variables=SECRET)
    assert tape.replay(os_variables=os_variables) == {"s": "passed"}
    tape.flow("a", {"name": "s", "request": request | change})
    tape.replay(os_variables=os_variables)
    assert tape.errors() == {"s": f"the request is not the recorded one; {words}"}


def test_a_long_text_is_shown_where_it_differs(tape):
    def asking(field):
        query = "{ " + "name " * 40 + field + " }"
        tape.flow("a", get("/mirror", "s", request={"method": "POST", "graphql": {"query": query}}))

    asking("price")
    tape.record()
    asking("prices")
    tape.replay()
    assert tape.errors()["s"].endswith('body.query: recorded "...price }", now "...prices }"')


def test_a_step_without_a_recording_is_an_error(tape):
    tape.flow("a", get("/echo", "loop", forEach=[1]), failing(), get("/echo", "after"))
    tape.record()
    going_on = {"continueOnError": True}
    steps = get("/echo", "loop", forEach=[1, 2]), get("/echo", "after"), get("/echo", "aftre")
    tape.flow("a", *(step | going_on for step in steps))
    tape.flow("b", get("/echo", "new"))
    tape.replay()
    assert tape.errors() == {
        "loop": "the step has no recording of pass 2",
        "after": 'the step has no recording: in the recorded run it was skipped (step "bad" failed)',
        "aftre": 'the step has no recording; did you mean "after"?',
        "new": 'the folder tape has no recording of the flow "b"',
    }


def test_another_environment_is_another_recording(tape):
    tape.write("environments/staging.yaml", "a: 1\n")
    tape.flow("a", get("/echo", "s"))
    tape.record(env="staging")
    tape.replay()
    assert tape.errors()["s"].endswith("without an environment; it was recorded with --env staging")


def test_a_moved_flow_keeps_its_recording_but_a_namesake_does_not_get_it(tape):
    path = tape.flow("a", get("/echo", "s"))
    tape.record()
    shutil.copy(path, path.with_name("b.yaml"))
    tape.replay()
    assert [line["status"] for line in tape.all_lines()] == ["passed", "error"]
    path.unlink()
    assert tape.replay() == {"s": "passed"}


def test_an_error_of_the_exchange_comes_again_and_one_of_a_capture_need_not(tape):
    late = get("/reply?ms=2000", "late", request={"timeoutMs": 30}, continueOnError=True)
    cut = get("/events?data=1&stay", "cut", request={"timeoutMs": 300}, sse={}, continueOnError=True)
    tape.flow("a", late, cut, reply('{"id": 1}', capture={"id": "$.di"}))
    tape.record()
    recorded = tape.errors()
    tape.flow("a", late, cut, reply('{"id": 1}', capture={"id": "$.id"}))
    assert tape.replay()["s"] == "passed"
    assert tape.errors() == {name: f"as recorded: {recorded[name]}" for name in ("late", "cut")}


@pytest.mark.parametrize(
    "keys",
    [
        {"check": {"bodyText": {"contains": "x"}}},
        {"check": {"body": [{"path": "$.gone", "exists": False}]}},
        {"check": {"that": ["{{ 'y' not in response.text }}"]}},
        {"check": {"that": ["{{ response.body.gone is not defined }}"]}},
        {"capture": {"x": {"regex": "x"}}},
    ],
)
@pytest.mark.parametrize(("query", "why"), [("", "kept only the start"), ("&hex=00", "binary body")])
def test_a_body_that_was_not_kept_is_an_error_for_those_that_need_it(tape, keys, query, why):
    tape.config(history={"maxBodyBytes": 50})
    text = json.dumps({"a": "x" * 100})
    tape.flow("a", reply(text, query=query, check={"status": 200, "that": ["{{ response.size > 100 }}"]}))
    tape.replays_alike()
    tape.flow("a", reply(text, query=query, **keys))
    tape.replay()
    assert why in tape.errors()["s"]


def test_a_shortened_body_is_no_snapshot(tape):
    tape.config(history={"maxBodyBytes": 50})
    tape.flow("a", post({"a": "x" * 100}))
    tape.record()
    tape.flow("a", post({"a": "x" * 100}, check={"snapshot": True}))
    tape.replay()
    assert tape.errors()["post"].startswith("snapshot: history kept only the start")
    tape.flow("a", post({"a": "x" * 99 + "y"}))
    tape.replay()
    assert "not the recorded one" in tape.errors()["post"]


@pytest.mark.parametrize(
    ("text", "wanted", "status"),
    [
        ('{"a":1,"b":"é, ü"}', '1,"b":"é, ü"', "passed"),
        ('{"a": 1, "b": "\\u00e9"}', '1, "b": "\\u00e9"', "passed"),
        ('{\n  "a": [\n    1.50\n  ]\n}\n', "    1.50\n", "passed"),
        ('{"a":1,"b":2}', '"a": 1', "failed"),
        ('"just text"', '"just', "passed"),
        ("not JSON", "not", "passed"),
        # As long as {"a":1} and a line break, so only what holds of both is known.
        ('{"a": 1}', '"a"', "passed"),
        ('{"a": 1}', '"a":1', "error"),
        ('{"a"  :  1}', '"a"', "error"),
    ],
)
def test_the_text_of_a_json_body_is_used_only_if_it_is_known(tape, text, wanted, status):
    tape.flow("a", reply(text))
    tape.record()
    tape.flow("a", reply(text, check={"bodyText": {"contains": wanted}}))
    assert tape.replay() == {"s": status}


def test_a_check_on_the_text_keeps_it(tape):
    tape.flow("a", reply('{"a"  :  1}', check={"bodyText": {"contains": '"  :'}}))
    assert tape.replays_alike() == {"a": "passed"}


def test_a_regex_capture_that_still_gives_what_it_gave(tape):
    tape.flow("a", reply('{"id":    "a-7"}', capture={"id": {"regex": "a-(.)"}}), get("/echo/{{id}}"))
    assert tape.replays_alike() == {"a": "passed"}
    tape.flow("a", reply('{"id":    "a-7"}', capture={"id": {"regex": "(.)-7"}}))
    tape.replay()
    assert "its text cannot be told" in tape.errors()["s"]


def test_a_step_that_takes_a_stream_or_one_answer(tape):
    either = {"request": {"headers": {"Accept": "application/json, text/event-stream"}}, "check": body("$.a", equals=1)}
    tape.flow("a", reply('{"a": 1}', "answer", **either), get("/events?data=1", "stream", **either))
    tape.replays_alike()
    assert tape.statuses() == {"answer": "passed", "stream": "failed"}


def test_other_formats_headers_and_cookies(tape):
    xml = {"body": [{"xpath": "//b", "equals": "é"}], "headers": [{"name": "x-a", "each": {"length": 1}}]}
    tape.flow(
        "a",
        reply(
            "<a><b>é</b></a>", "xml", "&Content-Type=text/xml&X-A=1&X-A=2&Set-Cookie=a%3D1&Set-Cookie=b%3D2", check=xml
        ),
        reply("1\n2\n", "lines", "&Content-Type=application/x-ndjson", check=body("$", equals=[1, 2])),
        get("/reply?status=302&Location=/echo&Set-Cookie=c%3D3", "hop", capture={k: {"cookie": k} for k in "bc"}),
        get("/echo/{{b}}/{{c}}", "use", 200),
        http={"cookies": True, "followRedirects": True},
    )
    assert tape.replays_alike() == {"a": "passed"}


def test_a_stream_ends_where_its_recording_does(tape):
    def listening(sse, count):
        tape.flow("a", get("/events?data=1&data=2&data=3", "s", sse=sse, check={"eventCount": {"equals": count}}))

    listening({"until": {"equals": "2"}}, 2)
    tape.replays_alike()
    listening({"until": {"equals": "1"}}, 1)
    assert tape.replay() == {"s": "passed"}
    listening({}, 2)
    tape.replay()
    assert tape.errors()["s"].startswith('the recording ends where its "until" matched')


def test_a_websockets_messages_are_its_request(tape):
    tape.flow("a", socket(send=["a"], until={"equals": "a"}))
    tape.replays_alike()
    tape.flow("a", socket(send=["b"], until={"equals": "a"}))
    tape.replay()
    assert tape.errors()["ws"].endswith('body[0]: recorded "a", now "b"')


def test_a_websockets_close_code(tape):
    tape.flow("a", socket("?say=x&close=4000"))
    assert tape.replays_alike() == {"a": "error"}
    tape.flow("a", socket("?say=x&close=4000", check={"closeCode": 4000, "messageCount": {"equals": 1}}))
    assert tape.replay() == {"ws": "passed"}


def test_shortened_events_and_messages(tape):
    def steps(events, messages):
        stream = get(f"/events?data=1&data={'x' * 60}", "sse", sse={}, check=events, continueOnError=True)
        tape.flow("a", stream, socket(f"?say={'x' * 60}&close=1000", check=messages))

    tape.config(history={"maxBodyBytes": 50})
    steps({"eventCount": {"equals": 2}, "events": [{"index": 0, "equals": "1"}]}, {"closeCode": 1000})
    assert tape.replays_alike() == {"a": "passed"}
    steps({"events": [{"index": 1, "not": {"contains": "x"}}]}, {"messageCount": {"max": 0}})
    assert tape.replay() == {"sse": "error", "ws": "error"}
    assert all("kept only the start" in error for error in tape.errors().values())


def test_a_line_without_generated_values_matches_any(tape):
    tape.flow("a", post({"id": "x-{{newUuid}}", "at": "{{ newTimestamp | number }}", "n": 1}))
    tape.record()
    line = json.loads(tape.read("tape/history/lines.jsonl"))
    tape.write("tape/history/lines.jsonl", json.dumps({k: v for k, v in line.items() if k != "generated"}).encode())
    assert tape.replay() == {"post": "passed"}
    tape.flow("a", post({"id": "y-{{newUuid}}", "at": "{{ newTimestamp | number }}", "n": 1}))
    assert tape.replay() == {"post": "error"}


def test_a_new_check_sees_the_clock_of_the_recording(tape):
    tape.flow("a", post({"at": "{{newDate}}"}))
    tape.record()
    line = json.loads(tape.read("tape/history/lines.jsonl"))
    tape.write("tape/history/lines.jsonl", json.dumps(line | {"startedAt": "2001-01-01T00:00:00.000Z"}).encode())
    tape.flow("a", post({"at": "{{newDate}}"}, check=body("$.at", gt="{{newDate}}")))
    assert tape.replay() == {"post": "passed"}


def test_the_lines_of_the_first_release(project):
    shutil.copytree(CASE / "project", project.folder, dirs_exist_ok=True)
    flows = project.run("--replay", CASE / "stored", "--json").expect(3).json["flows"]
    assert {(flow["name"], step["name"]): step["status"] for flow in flows for step in flow["steps"]} == {
        ("login", "sign in"): "passed",
        ("orders", "read"): "failed",
        ("orders", "pay"): "skipped",
        ("orders", "tidy"): "passed",
        ("teas [by row]", "look it up"): "passed",
        ("streams", "events"): "passed",
        ("streams", "socket"): "passed",
        ("streams", "picture"): "passed",
        ("streams", "nothing to capture"): "error",
    }
    assert project.api.requests == []


def test_a_capture_takes_its_default_again(tape):
    captures = {"a": {"path": "$.a", "default": 0}, "b": {"path": "$.b", "default": 2}}
    captures |= {"c": {"header": "Link", "default": None}, "key": {"path": "$.key"}}
    check = {"that": ["{{ [a, b, c] == [1, 2, null] }}"]}
    first = get('/reply?body={"a":1,"key":"hidden-key"}', "first", capture=captures)
    tape.flow("a", first, {"name": "then", "assert": check}, secrets=["key"])
    assert tape.record() == {"a": "passed"}
    assert tape.replay() == {"first": "passed", "then": "passed"}


def test_masked_members_do_not_stop_a_replay(tape):
    tape.config(mask={"members": ["token"]})
    send = get("/mirror", "send", 200, request={"method": "POST", "body": {"token": "literal-token", "n": 1}})
    tape.flow("a", send | {"capture": {"n": "$.n"}}, get("/echo/{{n}}", "then", 200))
    assert tape.record() == {"a": "passed"} and "literal-token" not in "".join(tape.stored)
    assert tape.replay() == {"send": "passed", "then": "passed"}


def test_a_check_that_cannot_be_built_from_a_mask_is_named_with_its_line(tape):
    tape.write(
        "flows/a.yaml",
        """\
name: a
steps:
  - name: read
    request: {method: GET, url: '{{base}}/reply?body={"n":5000}'}
    assert:
      body:
        - {path: $.n, gt: "{{ env.LIMIT | number }}"}
""",
    )
    assert tape.record(os_variables={"LIMIT": "1234"}) == {"a": "passed"}
    assert tape.replay() == {"read": "skipped"}
    assert tape.lines()[0]["notChecked"] == ['line 7: an item of "body"']
