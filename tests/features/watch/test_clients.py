"""Every client gives the same lines, and a test gets from it what it would have got unwatched."""

import json

import pytest

from tests.features.watch.clients import CLIENTS, use

SUITE = """
import pytest

MULTIPART = (
    b'--b\\r\\nContent-Disposition: form-data; name="password"\\r\\n\\r\\nOpen-Sesame-7\\r\\n'
    b'--b\\r\\nContent-Disposition: form-data; name="photo"; filename="a.png"\\r\\n\\r\\n\\x89\\0\\r\\n--b--\\r\\n'
)

def test_read(api):
    assert b"assam" in api.get("/items/assam?page=2")[1]
    assert api.get("/items/sencha")[0] == 200

@pytest.mark.parametrize("body, content_type", [
    (b'{"user": "ada", "password": "Open-Sesame-7"}', "application/json"),
    (b"user=ada&password=Open-Sesame-7", "application/x-www-form-urlencoded"),
    (MULTIPART, "multipart/form-data; boundary=b"),
], ids=["json", "form", "multipart"])
def test_login(api, body, content_type):
    assert str(len(body)).encode() in api.post("/login", body, content_type)[1]
    api.get("/items/next")

def test_redirect(api):
    assert b"tea" in api.get("/old")[1]

def test_bodies(api):
    assert (api.get("/lines")[1], api.get("/odd")[1]) == (b"one two", b"\\xff\\0{")

def test_raises(api):
    with pytest.raises(KeyError):
        api.get("/boom/now")

def test_nothing():
    pass
"""


@pytest.mark.parametrize("client", CLIENTS)
def test_lines(project, client):
    use(project, client).write("test_api.py", SUITE)
    # Its server turns an exception into a 500, and only the framework's own clients know its routes.
    is_remote = client == "RequestsClient"
    result = project.pytest("--klaus-watch", *(["-k", "not raises"] if is_remote else [])).expect(0)
    assert result.err == ""
    lines = {(line["flow"], line.get("param"), line["step"]): line for line in project.lines()}
    item = "GET /items/{name}"
    if not is_remote:
        assert "klaus: 7 tests watched, 13 requests; status passed" in result.out
        first, second = lines["test_read", None, item], lines["test_read", None, f"{item} #2"]
        assert (first["source"], first["file"], first["status"]) == ("python", "test_api.py", "passed")
        assert first["request"]["url"].endswith("/items/assam?page=2") and first["request"]["headers"] == {}
        assert (second["operation"], second["response"]["body"]) == (item, {"name": "sencha"})
        assert [key[2] for key in lines if key[0] == "test_redirect"] == ["GET /old", item]
        assert list(lines["test_login", "json", item]["request"]["headers"].values()) == ["sid=***"]
        (error,) = project.lines("errors")
        assert (error["step"], error["error"]) == ("GET /boom/{name}", "KeyError: 'now'")
        assert "main.py" in error["traceback"]
    sent = [lines["test_login", kind, "POST /login"]["request"]["body"] for kind in ("json", "form", "multipart")]
    login = {"user": "ada", "password": "***"}
    assert sent == [login, login, {"password": "***", "photo": {"file": "a.png", "size": 2}}]
    assert lines["test_bodies", None, "GET /lines"]["response"]["body"] == "one two"
    assert lines["test_bodies", None, "GET /odd"]["response"]["binary"]["size"] == 3
    stored = json.dumps([project.lines(log) for log in ("history", "errors", "runs")])
    assert [secret for secret in ("Open-Sesame", "k3JdP0qL", "Zx81bQ7m") if secret in stored] == []


ENDLESS = {
    "TestClient": """
        @app.get("/endless")
        async def endless():
            async def ticks():
                while True:
                    yield b"tick"
                    await asyncio.sleep(0.01)
            return StreamingResponse(ticks())

        def test(api):
            with api.client.stream("GET", "/endless") as response:
                assert next(response.iter_bytes()) == b"tick"
            with api.client.stream("GET", "/lines") as response:
                assert "".join(response.iter_text()) == "one two"
        """,
    "Flask": """
        made = []
        def ticks():
            try:
                while True:
                    made.append("tick")
                    yield b"tick"
            finally:
                made.append("closed")
        app.add_url_rule("/endless", "endless", lambda: Response(ticks()))

        def test(api):
            with api.client.get("/endless") as response:
                assert (next(response.response), made) == (b"tick", ["tick"])
            assert made == ["tick", "closed"]
            api.get("/lines")
        """,
    "Django": """
        import itertools
        ticks = itertools.count()
        urlpatterns.append(path("endless", lambda request: StreamingHttpResponse(ticks)))

        def test(api):
            assert (next(api.client.get("/endless").streaming_content), next(ticks)) == (b"0", 1)
            api.get("/lines")
        """,
}


@pytest.mark.parametrize("client", ENDLESS)
def test_a_stream_is_not_read_ahead(project, client):
    use(project, client).write("test_api.py", "        from main import *" + ENDLESS[client])
    project.pytest("--klaus-watch").expect(0)
    assert [(line["response"]["status"], line["response"].get("body")) for line in project.lines()] == [
        (200, None),
        (200, "one two"),
    ]


@pytest.mark.parametrize("library", ["requests", "httpx", "httpx2"])
def test_a_server_is_watched_only_if_it_is_named(project, library):
    suite = f"""
        def test():
            import {library}
            made = {library}.get("{project.api.url}/echo/users/17?id=glorp")
            assert made.json()["method"] == "GET"
            {library}.post("{project.api.url}/mirror", json={{"slug": "tovely"}})
            {library}.get("{project.api.url}/echo/tovely")
            assert False
        """
    project.write("test_api.py", suite)
    out = project.pytest("--klaus-watch").expect(1).out
    assert "not watched: requests to 127.0.0.1; to record them, add --klaus-watch-host 127.0.0.1" in out
    assert not (project.folder / ".klaus").exists()
    out = project.pytest(f"--klaus-watch-host=127.0.0.1:{project.api.port}").expect(1).out
    assert [line["step"] for line in project.lines()] == ["GET /echo/users/{id}", "POST /mirror", "GET /echo/{id}"]
    assert project.lines()[0]["response"]["body"]["method"] == "GET"
    assert f"repeat    curl -sS {project.api.url}/echo/tovely" in out


def test_it_lives_with_libraries_that_mock_clients(project):
    suite = f"""
        import httpx, requests, responses, respx, vcr

        @responses.activate
        def test_responses():
            responses.get("http://mocked.test/", json=[1])
            assert requests.get("http://mocked.test/").json() == [1]

        @respx.mock
        def test_respx():
            respx.get("http://mocked.test/").respond(json=[2])
            assert httpx.get("http://mocked.test/").json() == [2]

        def test_vcr(tmp_path):
            for _ in range(2):
                with vcr.use_cassette(tmp_path / "a.yaml"):
                    assert requests.get("{project.api.url}/echo").ok and httpx.get("{project.api.url}/echo").is_success

        def test_afterwards():
            requests.get("{project.api.url}/reply")
        """
    project.write("test_api.py", suite)
    assert project.pytest("--klaus-watch-host=127.0.0.1").expect(0).err == ""
    assert [line["flow"] for line in project.lines()] == ["test_vcr"] * 4 + ["test_afterwards"]
    assert project.api.paths == ["/echo", "/echo", "/reply"]


def test_nothing_is_imported_and_nothing_stays_patched(project):
    script = """
        import sys, pytest
        finders = list(sys.meta_path)
        assert pytest.main(["--klaus-watch"]) == 0
        import httpx
        assert not hasattr(httpx.Client.send, "__wrapped__") and type(httpx.__loader__).__name__ == "SourceFileLoader"
        assert sys.meta_path == finders
        print(sorted({"requests", "httpx2", "flask", "werkzeug", "django", "starlette"} & set(sys.modules)))
        """
    project.write("run.py", script)
    project.write("test_a.py", "def test():\n    import httpx\n    assert httpx.Client.send.__wrapped__")
    assert project.python("run.py").expect(0).out.endswith("[]\n")


def test_what_the_app_or_a_flow_sends_is_not_the_tests(project):
    suite = f"""
        import pytest, requests
        from main import app

        @app.get("/relay")
        def relay():
            return requests.get("{project.api.url}/echo").json()

        @pytest.fixture
        def klaus_app():
            return app

        def test(api, klaus):
            api.get("/relay")
            klaus.run("flows/_a.yaml")
        """
    use(project).write("test_api.py", suite)
    project.flow("_a", {"name": "of the flow", "request": {"method": "GET", "url": "http://testserver/relay"}})
    project.pytest("--klaus-watch-host=127.0.0.1").expect(0)
    assert sorted(line["step"] for line in project.lines()) == ["GET /relay", "of the flow"]
    assert project.api.paths == ["/echo", "/echo"]


def test_an_app_is_not_kept_alive(project):
    suite = """
        import gc, weakref
        from starlette.applications import Starlette
        from starlette.testclient import TestClient

        def test():
            app = Starlette()
            alive = weakref.ref(app)
            TestClient(app).get("/")
            del app
            gc.collect()
            assert alive() is None
        """
    project.write("test_a.py", suite)
    assert "1 test watched" in project.pytest("--klaus-watch").expect(0).out
