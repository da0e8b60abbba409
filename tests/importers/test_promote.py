import json
import uuid

import yaml


def req(project, *arguments):
    return project.klaus("req", *arguments).expect(0).json["runId"]


def test_requests_become_a_flow_that_gets_its_own_token_and_ids(project):
    api, made = project.api, []

    def order(_):
        made.append({"id": str(uuid.uuid4()), "status": "open", "paid": False, "n": 2, "created_at": 5, "note": None})
        return made[-1]

    api.documents["/document/login"] = lambda number: {"refresh_token": "r" * 9, "access_token": f"zq-token-{number}"}
    api.documents["/document/orders"] = order
    project.yaml("environments/local.yaml", {"baseUrl": api.url})
    login = "--body", '{"user": "ada", "password": "zq-password"}'
    runs = [req(project, "POST", "{{baseUrl}}/document/login", "-e", "local", *login)]
    runs += [req(project, "POST", f"{api.url}/document/orders", "-H", "Authorization: Bearer zq-token-1")]
    runs += [req(project, "GET", f"{api.url}/reply/{made[0]['id']}", "-H", "X-Api-Key: zq-key")]
    report = project.klaus("promote", *runs, "--flow", "an order", "--assert", "values").expect(0).json
    assert [variable["name"] for variable in report["osVariables"]] == ["API_PASSWORD", "API_KEY"]
    flow = yaml.safe_load(text := project.read("flows/an-order.yaml"))
    assert flow["env"] == "local" and "zq-" not in text and "***" not in text and "127.0.0.1" not in text
    assert [check["path"] for check in flow["steps"][1]["assert"]["body"]] == ["$.status", "$.paid", "$.n"]
    project.run(env={"API_PASSWORD": "word", "API_KEY": "key"}).expect(0)
    assert api.requests[-2].headers["Authorization"] not in ("Bearer zq-token-1", "Bearer rrrrrrrrr")
    assert api.requests[-2].headers["Authorization"].startswith("Bearer zq-token-")
    assert api.requests[-1].path == f"/reply/{made[1]['id']}"
    api.documents["/document/orders"] = lambda _: made[0] | {"id": 7, "note": "now there"}
    steps = project.run(env={"API_PASSWORD": "word", "API_KEY": "key"}).expect(4).json["flows"][0]["steps"]
    assert [a["message"] for a in steps[1]["assertions"] if not a["ok"]] == ["schema: $.id: 7 is not of type 'string'"]


def test_it_overwrites_nothing(project):
    run = req(project, "POST", f"{project.api.url}/echo", "--body", json.dumps({"text": "{{ '{{' }}env.HOME}}"}))
    text = project.klaus("promote", run, "--stdout", "--assert", "status").expect(0).out
    assert yaml.safe_load(text)["steps"][0]["assert"] == {"status": 200} and not (project.folder / "flows").exists()
    files = [project.klaus("promote", run).expect(0).json["files"][0]["file"] for _ in range(2)]
    assert files == ["flows/post-echo.yaml", "flows/post-echo-2.yaml"]
    assert "nothing is overwritten" in project.klaus("promote", run, "-o", files[0]).expect(1).err
    project.klaus("run", files[0]).expect(0)
    assert project.api.bodies == [b'{"text":"{{env.HOME}}"}'] * 2


def test_a_watched_test_becomes_a_flow(project):
    app = """
        import secrets
        from flask import Flask, request, session

        app, notes = Flask("shop"), {}
        app.secret_key = secrets.token_hex()

        @app.post("/login")
        def login():
            session["user"] = request.form["user"]
            return {}

        @app.post("/notes")
        def add():
            notes[key := secrets.token_hex(6) + "1"] = request.json | {"by": session["user"]}
            return {"id": key}, 201

        app.get("/notes/<id>")(lambda id: notes[id])
        """
    tests = """
        from main import app

        def test_a_note_is_kept():
            client = app.test_client()
            client.post("/login", data={"user": "ada"})
            client.get(f"/notes/{client.post('/notes', json={'text': 'tea'}).json['id']}")

        def test_other():
            app.test_client().get("/")
        """
    project.write("main.py", app)
    project.write("test_a.py", tests)
    project.write("conftest.py", "import pytest, main\n@pytest.fixture\ndef klaus_app():\n    return main.app")
    project.pytest("--klaus-watch").expect(0)
    assert "--flow: test_a_note_is_kept, test_other" in project.klaus("promote", "latest").expect(1).err
    project.klaus("promote", "latest", "--flow", "test_a_note_is_kept", "-o", "flows/note.yaml").expect(0)
    (flow,) = project.run().expect(0).json["flows"]
    assert (flow["name"], len(flow["steps"])) == ("a note is kept", 3)


def test_users_and_a_refused_credential_stay_apart(project):
    project.api.documents["/document"] = lambda number: {"token": f"zq-token-{number}"}
    url, bearer = project.api.url, ("-H", "Authorization: Bearer zq-token-1")
    logins = [("/document", "ada"), ("/document", "bob"), ("/reply?status=401", "ada")]
    runs = [
        req(project, "POST", url + path, "--body", json.dumps({"user": user, "password": "zq"}))
        for path, user in logins
    ]
    runs += [req(project, "GET", f"{url}/reply?status={status}", *bearer) for status in (200, 401)]
    report = project.klaus("promote", *runs).expect(0).json
    names = [variable["name"] for variable in report["osVariables"]]
    assert names == ["API_PASSWORD", "API_PASSWORD_BOB", "API_WRONG_PASSWORD", "API_WRONG_TOKEN"]
    assert ["which token" in loss["message"] for loss in report["notImported"]] == [True]


def test_a_masked_part_of_a_path_is_asked_for(project):
    project.yaml("environments/local.yaml", {"baseUrl": project.api.url})
    run = req(project, "GET", "{{baseUrl}}/reset/zq-Xk3vQ9zLm2Pw8RtY5nB7", "-e", "local")
    assert "{{baseUrl}}/reset/{{env." in project.klaus("promote", run, "--stdout").expect(0).out
