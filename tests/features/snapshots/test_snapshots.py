import json
import re

import pytest

from tests.support.project import Project, failing, finish, get, posix_only

FILE = "flows/__snapshots__/a.yaml.snap.json"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


def serve(project, body):
    project.api.documents["/document"] = body if callable(body) else lambda _: body


def snap(name="read", block=True, **keys):
    return get("/document", name, check={"snapshot": block} | keys.pop("check", {}), **keys)


def stored(project):
    return json.loads(project.read(FILE))


def test_it_is_written_once_then_compared_and_updated_on_request(project):
    serve(project, {"total": 12, "name": "Zoë"})
    project.flow("a", snap())
    assert "1 snapshot written" in project.pytest().expect(0).out
    text = '{\n  "read": {\n    "body": {\n      "name": "Zoë",\n      "total": 12\n    },\n    "status": 200\n  }\n}\n'
    assert (project.read(FILE), "snapshot" in project.pytest().expect(0).out.partition("klaus:")[2]) == (text, False)
    serve(project, {"total": "12", "new": None})
    out = project.pytest().expect(1).out
    assert re.findall(r"flows/a.yaml:\d+: snapshot: (.*)", out) == [
        'body.name: removed, was "Zoë"',
        'body.total: 12 -> "12"',
        "body.new: added null",
    ]
    assert ("--klaus-update-snapshots" in out, project.read(FILE)) == (True, text)
    assert "1 snapshot updated" in project.run("-u", "--text").expect(0).out
    project.pytest().expect(0)


@pytest.mark.parametrize(
    ("taken", "now", "words"),
    [
        ({"card": "************1234"}, {"card": "4111111111111234"}, '"************1234" -> "4111111111111234"'),
        ({"card": "4111111111111234"}, {"card": "************1234"}, '"4111111111111234" -> "************1234"'),
        ({"pin": "***"}, {"pin": "4321"}, 'body.pin: the server sent "***" itself, and now sends a value that we mask'),
        ([{"password": "***"}] * 2, [{"password": "***"}, {"password": "hunter-22"}], "[1].password: the server sent"),
        ({"user": "alice"}, {"user": "mallory"}, '"***" -> "mallory"'),
        ({"user": "mallory"}, {"user": "alice"}, '"mallory" -> "***"'),
        ({"note": "for alice"}, {"note": "for mallory"}, '"for ***" -> "for mallory"'),
        ({"alice": 1}, {"mallory": 1}, "body.mallory: added 1"),
        ({"token": "one-token-1"}, {"token": "undefined"}, '"***" -> "undefined"'),
        ({"token": "one-token-1", "pin": "***"}, {"token": "two-token-2", "pin": "***"}, None),
    ],
    ids=str,
)
def test_a_mask_is_no_wildcard(project, taken, now, words):
    project.flow("a", get("/document?{{env.WHO}}", "read", check={"snapshot": True}))
    serve(project, taken)
    project.pytest(env={"WHO": "alice"}).expect(0)
    assert list(stored(project)["read"]) == ["body", "status"]
    serve(project, now)
    out = project.pytest(env={"WHO": "alice"}).expect(1 if words else 0).out
    assert (words or "1 passed") in out and "alice" not in out
    if words:
        project.run("--replay=latest").expect(4)


def test_it_passes_with_more_masked_and_with_the_flow_that_named_a_secret_left_out(project):
    serve(project, {"user": "alice", "iban": "DE89 3704", "code": 1234})
    project.flow("a", snap(capture={"iban": "$.iban"}))
    project.flow("b", get("/echo?{{env.WHO}}"))
    project.pytest(env={"WHO": "alice"}).expect(0)
    assert stored(project)["read"]["body"] == {"user": "***", "iban": "DE89 3704", "code": 1234}
    project.config(secrets=["iban"], mask={"members": ["code"]})
    project.pytest("flows/a.yaml", env={"WHO": "alice"}).expect(0)


@pytest.mark.parametrize("items", [[1], []], ids=["once", "not at all"])
@pytest.mark.parametrize("kind", ["request", "flow", "flow with a loop"])
def test_the_entries_that_a_loop_does_not_reach_fail_it(project, kind, items):
    serve(project, 1)
    project.flow("_inner", snap(block={"name": "n"}, **({"forEach": [1, 2]} if "loop" in kind else {})))
    step = snap("each") if kind == "request" else {"name": "each", "flow": "_inner.yaml"}

    def flow(first_row):
        project.flow("a", step | {"forEach": "{{ids}}"}, data=[{"ids": first_row}, {"ids": [1, 2, 3]}])

    flow([1, 2, 3])
    project.pytest().expect(0)
    count = len(stored(project)) // 6
    flow(items)
    result = project.run().expect(4).json
    assert [flow["status"] for flow in result["flows"]] == ["failed", "passed"]
    message = result["flows"][0]["steps"][-1]["assertions"][0]["message"]
    assert (
        f"the loop {'ran 1 time' if items else 'did not run'}, so " in message and f"(pass {len(items) + 1})" in message
    )
    project.run("-u").expect(0), project.run().expect(0)
    assert len(stored(project)) == count * (3 + len(items))


def test_a_loop_that_is_skipped_or_fails_is_not_blamed_for_its_entries(project):
    serve(project, 1)
    project.flow("a", snap("each", forEach=[1, 2], status="{{status}}", **{"if": "{{ status != '0' }}"}))
    project.run("--var=status=200").expect(0), project.run("--var=status=0").expect(0)
    assert "was not reached" not in project.run("--var=status=201").expect(4).out


def test_processes_that_update_other_rows_lose_none(project):
    serve(project, "x" * 200_000)
    project.flow("a", snap(), get("/meet?n=4"), data=[{"n": n} for n in range(4)])
    shards = [project.start("-m", "pytest", "--klaus-update-snapshots", f"flows/a.yaml::a #{n}") for n in range(1, 5)]
    assert [finish(shard).code for shard in shards] == [0] * 4
    assert (len(stored(project)), len(list((project.folder / FILE).parent.iterdir()))) == (4, 1)


@pytest.mark.parametrize("name", ["TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION"])
def test_a_service_that_does_not_set_ci_is_known_too(project, name):
    serve(project, 1)
    project.flow("a", snap())
    assert f"{name} is set" in project.pytest(env={name: "True"}).expect(1).out
    project.pytest(env={name: "True", "CI": "false"}).expect(0)


def test_in_ci_a_missing_snapshot_fails(project):
    serve(project, 1)
    project.flow("a", snap())
    assert "CI is set" in project.pytest(env={"CI": "true"}).expect(1).out
    assert not (project.folder / FILE).exists()
    project.pytest("--klaus-update-snapshots", env={"CI": "true"}).expect(0)
    project.pytest(env={"CI": "true"}).expect(0)


def test_a_file_of_the_typescript_tool_is_read_and_todays_ignore_applies_to_it(flows):
    entry = {"status": 200, "headers": {"content-type": "application/json; charset=utf-8"}}
    entry["body"] = {"id": "[ignored]", "items": [{"at": "then", "tags": ["b", "a"]}, {"at": "then", "tags": []}]}
    flows.write(FILE, json.dumps({"read #1 :: first": entry}, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    serve(flows, lambda n: {"id": n, "items": [{"at": n, "tags": []}, {"at": n, "tags": ["a", "b"]}]})
    block = {"ignore": ["id", "$..at"], "unordered": ["$.items", "$.items[*].tags"], "name": "first"}
    flows.flow("a", snap(block=block | {"include": ["status", "headers", "body"]}), data=[{"n": 1}])
    assert flows.run() == {"a": "passed"}
    assert flows.lines()[0]["assertions"][0]["message"] == "snapshot: the same"
    serve(flows, {"items": [{"at": 1, "tags": []}, {"at": 1, "tags": ["a", "b"]}]})
    assert flows.run() == {"a": "failed"}


@pytest.mark.parametrize("options", [[], ["--klaus-jobs=4"], ["-p", "xdist", "-n2"]], ids=str)
def test_rows_passes_parameters_streams_and_inner_steps_have_their_own_entries(project, options):
    project.write(
        "conftest.py", "import pytest\n@pytest.fixture(params='x')\ndef role(request):\n    return request.param"
    )
    quiet = {"snapshot": {"ignore": ["$[*].at"]}}
    project.flow("_inner", get("/reply?body={{n}}", "inner", check={"snapshot": True}))
    steps = [
        get("/reply?body={{item}}", "each", check={"snapshot": True}, forEach=[7]),
        get('/events?data={"at":"{{newUuid}}","n":{{n}}}', "events", check=quiet, sse={}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"at": 1, "n": 2}], "maxMessages": 1}, "assert": quiet},
        {"name": "call", "flow": "_inner.yaml"},
    ]
    project.flow("a", *steps, data=[{"n": 1}, {"n": 2}], fixtures=["role"])
    assert "8 snapshots written" in project.pytest(*options).expect(0).out
    assert {key: entry["body"] for key, entry in stored(project).items() if "#2" in key} == {
        "call / inner #2 [x]": 2,
        "each #2 (pass 1) [x]": 7,
        "events #2 [x]": [{"data": {"at": "[ignored]", "n": 2}}],
        "ws #2 [x]": [{"at": "[ignored]", "n": 2}],
    }
    project.pytest(*options, env={"CI": "1"}).expect(0)


def test_nothing_is_written_for_a_step_that_failed_otherwise(project):
    serve(project, 1)
    project.flow("a", snap("good"), snap("bad", status=201))
    project.pytest("--klaus-update-snapshots").expect(1)
    assert list(stored(project)) == ["good"]


def test_unused_entries_go_only_when_the_whole_flow_ran(project):
    serve(project, 1)
    project.write(FILE, '{"gone": {"status": 200}}')
    rows = {"data": [{"n": 1}, {"n": 2}]}
    project.flow("a", snap(), failing(), **rows)
    project.run("-u").expect(4)
    project.flow("a", snap(), **rows)
    project.pytest().expect(0), project.pytest("--klaus-update-snapshots", "flows/a.yaml::a #1").expect(0)
    assert list(stored(project)) == ["gone", "read #1", "read #2"]
    assert "1 snapshot removed" in project.run("-u", "--text", "--", "-p", "xdist", "-n2").expect(0).out
    assert list(stored(project)) == ["read #1", "read #2"]


def test_two_values_for_one_key_are_an_error(project):
    project.flow("_login", get("/reply?body={{n}}", "sign in", check={"snapshot": True}))
    for number, name in enumerate("ab"):
        project.yaml(f"environments/{name}.yaml", {"n": number})
        project.flow(name, get("/echo"), needs=["_login.yaml"], env=name)
    (problem,) = project.run().expect(3).json["problems"]
    assert 'the snapshot "sign in" of flows/__snapshots__/_login.yaml.snap.json had two' in problem["message"]
    assert not (project.folder / "flows/__snapshots__").exists()


@pytest.mark.parametrize(
    "text, words",
    [
        ('{\n<<<<<<< HEAD\n"a": {}\n=======\n>>>>>>> x\n}', ":2: the snapshot file has a merge conflict in it"),
        ('{\n"a": {},\n}', ": the snapshot file is not JSON"),
        ("", ": the snapshot file is empty"),
        ('{"read": {"body": NaN}}', ": the snapshot file is not JSON: it has NaN"),
        ('{"read": 1}', ":1: the snapshot file must map each step to an object"),
    ],
)
def test_a_damaged_file_is_an_error_and_is_left_alone(project, text, words):
    serve(project, 1)
    project.write(FILE, text)
    project.flow("a", snap())
    project.run("-u").expect(3)
    assert (project.errors()["read"].startswith(FILE), words in project.errors()["read"]) == (True, True)
    assert project.read(FILE) == text


@posix_only
def test_a_write_that_is_cut_off_leaves_the_old_file_whole(project):
    def little_room():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    serve(project, "x" * 100_000)
    project.write(FILE, '{"read": {"status": 201}}')
    project.flow("a", snap())
    assert "cannot write the snapshots" in project.run("-u", "--no-history", preexec_fn=little_room).expect(3).out
    assert (stored(project), len(list((project.folder / FILE).parent.iterdir()))) == ({"read": {"status": 201}}, 1)


def test_the_file_holds_nothing_that_the_audit_would_report(project, tmp_path_factory):
    body = {"password": "clear-1", "note": f"see {JWT}", "link": "http://u:clear-2@api.test/?api_key=clear-3&page=2"}
    body |= {
        "inner": '{"refresh_token":"clear-4"}',
        "echo": "clear-cookie",
        "os": "clear-5",
        "pin_secret": 1234,
        "n": 1,
    }
    request = {"method": "POST", "body": body | {"os": "{{env.KEY}}"}, "headers": {"Cookie": "sid=clear-cookie"}}
    project.flow("a", get("/mirror", "read", request=request, check={"snapshot": True}))
    for _ in range(2):
        project.pytest(env={"KEY": "clear-5"}).expect(0)
    assert not re.search("clear-|eyJ|1234", project.read(FILE)) and "page=2" in project.read(FILE)
    audited = Project(tmp_path_factory.mktemp("audited"), project.api)
    line = project.lines()[0] | {"request": None, "response": stored(project)["read"]}
    audited.write(".klaus/history/2026-01-01.jsonl", json.dumps(line))
    audited.klaus("history", "audit").expect(0)


@pytest.mark.parametrize(
    "block, words", [({"ignore": ["$.*"]}, "leaves nothing"), ({"unordered": ["$.a"]}, "to number")]
)
def test_a_block_that_cannot_work_on_this_body_is_an_error(flows, block, words):
    serve(flows, {"a": 1})
    flows.flow("a", snap(block=block))
    assert (flows.run(), words in flows.errors()["read"]) == ({"a": "error"}, True)


@pytest.mark.parametrize(
    "block, words",
    [
        (False, "checks nothing"),
        ({"ignore": ["$"]}, "leaves nothing of the body"),
        ({"ignore": ["$.["]}, "invalid JSONPath"),
        ({"include": ["bdy"]}, 'did you mean "body"?'),
        ({"include": []}, "is empty"),
        ({"headers": ["etag"]}, "write include: [status, body, headers]"),
    ],
    ids=str,
)
def test_a_mistake_is_found_at_load_time(flows, block, words):
    flows.flow("a", snap(block=block))
    assert words in flows.problems()


@pytest.mark.parametrize(
    "old, words",
    [
        ("Zoe\u0308 M", r'"Zoe\u0308 M" -> "Zo\u00eb M"'),
        ("Zoë\u00a0M", r'"Zo\u00eb\u00a0M" -> "Zo\u00eb M"'),
        ("Zoë\u200b M", r'"Zo\u00eb\u200b M" -> "Zo\u00eb M"'),
        ("Zoé M", '"Zoé M" -> "Zoë M"'),
    ],
    ids=ascii,
)
def test_texts_that_look_alike_are_shown_with_escapes(flows, old, words):
    flows.write(FILE, json.dumps({"read": {"status": 200, "body": {"name": old}}}))
    serve(flows, {"name": "Zoë M"})
    flows.flow("a", snap())
    assert (flows.run(), flows.lines()[0]["assertions"][0]["message"]) == (
        {"a": "failed"},
        f"snapshot: body.name: {words}",
    )


def test_a_new_time_is_offered_as_an_ignore_line_at_once(project):
    serve(project, lambda n: {"at": f"2026-01-01T00:00:{n:02}Z", "name": f"tea {n}"})
    project.flow("a", snap())
    project.pytest().expect(0)
    assert 'ignore: ["$.at"]\n' in project.pytest().expect(1).out


def test_known_noise_is_offered_as_an_ignore_line_that_can_be_pasted(project):
    serve(project, lambda n: {"id": n, "items": [{"at": n, "n": 1}, {"at": n, "n": 2}]})
    project.flow("a", get("/document", "read"))
    project.pytest(), project.pytest()
    project.flow("a", snap())
    project.pytest().expect(0)
    ignore = json.loads(re.search(r"ignore: (\[.*\])", project.pytest().expect(1).out)[1])
    assert ignore == ["$.id", "$.items[*].at"]
    project.flow("a", snap(block={"ignore": ignore}))
    project.pytest().expect(0)


@pytest.mark.parametrize("key", ["seen: last", "at[0]", 'a "b": c', "created-at"])
@pytest.mark.parametrize("value", ["2026-01-01T00:00:0{}Z", "{}"], ids=["a time", "noise"])
def test_the_ignore_line_works_for_any_key(project, key, value):
    serve(project, lambda n: {"items": [{key: value.format(n)}], "name": "tea"})
    if value == "{}":
        project.flow("a", get("/document", "read"))
        project.pytest(), project.pytest()
    project.flow("a", snap())
    project.pytest().expect(0)
    ignore = json.loads(re.search(r"ignore: (\[.*\])", project.pytest().expect(1).out)[1])
    project.flow("a", snap(block={"ignore": ignore}))
    project.pytest().expect(0)
