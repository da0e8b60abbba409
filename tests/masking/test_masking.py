import base64
import hashlib
import html
import json
import re
from urllib.parse import quote, quote_plus

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets
from tests.support.project import Project, capped, failing, get
from tests.support.ui import running_ui


def b64(text):
    return base64.b64encode(text.encode()).decode()


ENCODINGS = {
    "plain": lambda secret: secret,
    "percent": lambda secret: quote(secret, safe=""),
    "percent, lower case": lambda secret: re.sub("%..", lambda match: match[0].lower(), quote(secret, safe="")),
    "percent, every byte": lambda secret: "".join(f"%{byte:02X}" for byte in secret.encode()),
    "percent, partly": lambda secret: quote(secret, safe="/&=+\"' "),
    "percent, twice": lambda secret: quote(quote(secret, safe=""), safe=""),
    "form": quote_plus,
    "JSON": lambda secret: json.dumps(secret)[1:-1].replace("/", "\\/"),
    "JSON in a URL": lambda secret: quote(json.dumps(secret)[1:-1]),
    "HTML": html.escape,
    "HTML, numeric": lambda secret: "".join(f"&#x{ord(character):x};" for character in secret),
    "base64": b64,
    "Basic": lambda secret: b64(f"user:{secret}"),
    "Basic, shifted": lambda secret: b64(f"bob:{secret}"),
}
ODD = st.text(" \"'\\/+&=%<>#?;:@~é日😀ab1", min_size=1, max_size=10)
# The two words are what a search for a leak looks for: they survive every encoding but the complete ones.
SECRETS = st.builds("Zq{}Xk{}Vw{}Jy".format, st.integers(10**5, 10**6), ODD, st.integers(10**5, 10**6))


CHECK = """
import pytest

@pytest.fixture
def check():
    def is_empty(value):
        assert {"value": value} == {}
    return is_empty

def pytest_klaus_step(record):
    with open("hook.txt", "a", encoding="utf-8", errors="replace") as file:
        print(record, file=file)
"""


def traces(secret):
    return [secret[:8], secret[-10:], *(encode(secret)[8:24] for encode in ENCODINGS.values())]


def secrets_of(*texts):
    secrets = Secrets()
    for text in texts:
        secrets.add(text)
    return secrets


@given(SECRETS, st.sampled_from(sorted(ENCODINGS)), st.integers(0, 1))
@settings(max_examples=500)
def test_a_secret_vanishes_in_every_encoding(secret, encoding, with_many):
    known = secrets_of(secret, *(f"another-secret-{number}" for number in range(20 * with_many)))
    masked = mask_text(f"before {ENCODINGS[encoding](secret)} after", known)
    assert re.fullmatch(r"before (dXNlcj|Ym9iO)?\*\*\* after", masked)


def test_overlapping_secrets_vanish_entirely():
    assert mask_text("<abcdefgh> <ababababab>", secrets_of("abcde", "defgh", "abab")) == "<***> <***>"


def undeclared(project, by_name, by_use):
    """Steps that bring in credentials with no setting, each in another way, and the values that they bring."""
    ways = [
        "header",
        "cookie",
        "query",
        "form",
        "part",
        "xml",
        "graphql",
        "message",
        "event",
        "unclear",
        "jwt",
        "url",
        "origin",
        "redirect",
    ]
    keys = {way: f"Qz{hashlib.sha256(f'{way}{by_name}'.encode()).hexdigest()[:30]}" for way in ways}
    sent = {"method": "POST", "headers": {"X-Api-Key": keys["header"]}, "query": {"access_token": keys["query"]}}
    keys["jwt"] = f"eyJ{keys['jwt']}.e30.c2ln"
    shapes = [keys["jwt"], f"postgres://ada:{keys['url']}@db"]
    found = {"user": {"hashed_password": by_name}, "a": by_use, "tokens": [keys["unclear"]], "b": shapes}
    project.api.documents |= {"/document/me": lambda _: found, "/document/tokens": lambda _: {"sha1": keys["origin"]}}
    cookie = f"/reply?Set-Cookie=sid%3D{keys['cookie']}&Location=/back%3Fcode%3D{keys['redirect']}"
    event = json.dumps({"refreshToken": keys["event"]}).encode().hex()
    bodies = [{"form": {"client_secret": keys["form"]}}, {"multipart": {"passcode": keys["part"]}}]
    bodies += [{"body": f"<a><SessionToken>{keys['xml']}</SessionToken></a>"}]
    bodies += [{"graphql": {"query": f'mutation {{ login(password: "{keys["graphql"]}") }}'}}]
    steps = [
        get("/document/me", status=404, capture={"pat": "$.a"}, check={"body": [{"path": "$.b", "equals": []}]}),
        get("/document/tokens", check={"snapshot": True}),
        get(cookie, "cookie", 404),
        *(get("/echo", f"body {number}", 404, request=sent | body) for number, body in enumerate(bodies)),
        get(f"/events?hex={event}", "event", sse={}, check={"events": [{"equals": "a"}]}),
        {"name": "message", "ws": {"url": "{{ws}}/socket", "send": [{"jwt": keys["message"]}], "maxMessages": 1}},
        get("/echo", "use", 404, request={"method": "POST", "body": {"password": "{{pat}}"}}),
    ]
    return steps, [*keys.values()]


@given(st.lists(SECRETS, min_size=6, max_size=6))
@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@example([f"Zq{n}00000Xk{odd}Vw{n}00000Jy" for n, odd in enumerate(["?a=b", "#&/", '" é日', "\\%41+", "'<", ";"], 1)])
def test_nothing_that_is_emitted_holds_a_secret(shared_project, tmp_path_factory, planted):
    project = Project(tmp_path_factory.mktemp("leaks"), shared_project.api)
    from_os, from_option, from_auth, from_server, by_name, by_use = planted
    first_steps, keys = undeclared(project, by_name, by_use)
    planted = [*planted, *keys]
    echoes = {name: [encode(secret) for secret in planted] for name, encode in ENCODINGS.items()}
    project.api.documents["/document"] = lambda n: {"token": from_server, from_os: echoes, f"new {n}": planted}
    project.env |= {"PLANTED": from_os, "PLANTED_AUTH": from_auth}
    project.config(secrets=["token", "given"], mask={"reveal": ["PLANTED_AUTH"]})
    sent = {"query": {"data": ["{{env.PLANTED}}", "{{given}}"], "say": "{{token}}"}}
    basic = {"auth": {"basic": {"username": "user", "password": "{{env.PLANTED_AUTH}}"}}}
    wrong = {
        "body": [{"path": "$", "equals": {"a": "{{given}}"}}],
        "bodyText": {"regex": "^$"},
        "bodySchema": {"type": "null"},
    }
    derived = {"payload": {"a": "{{token}}"}, "piece": "{{ env.PLANTED[:9] }}"}
    signed = {
        "method": "POST",
        "headers": {"X-A": "{{ payload | json | hmac(given) }}"},
        "body": "{{ payload | json }}",
    }
    signed["query"] = {"piece": "{{piece}}", "parsed": "{{ (payload | json | fromjson).a }}"}
    project.flow("_inner", get("/echo?{{ own | urlencode }}", capture={"all": "$"}, check={"snapshot": True}))
    project.write("conftest.py", CHECK)
    project.env |= {"GITHUB_STEP_SUMMARY": str(project.folder / "summary.md")}
    steps = [
        *first_steps,
        get("/document", "deliver", capture={"token": "$.token"}, check=wrong),
        get(
            "/echo/{{env.PLANTED}}", "path", 404, request=sent | basic | {"method": "POST", "form": {"a": "{{token}}"}}
        ),
        get("/events", "events", request=sent, sse={"until": {"equals": "{{token}}"}}),
        {"name": "ws", "ws": {"url": "{{ws}}/socket", "send": [{"a": "{{given}}"}], "until": {"contains": "Zq"}}},
        get("{{given}}", "no URL"),
        get("/echo/{{ item | upper }}", "derived", 404, forEach=["{{given}}"], vars=derived, request=signed),
        {"name": "that", "assert": {"that": ["{{ env.PLANTED[2:] ~ token == given | reverse }}"]}},
        {"name": "inner", "flow": "_inner.yaml", "with": {"own": "{{ given | lower }}"}, "capture": {"out": "$.all"}},
        {"name": "call", "call": "check", "with": {"value": "{{ [token, given] }}"}},
        get("/echo", "header", request={"headers": {"X-A": "{{token}}\n"}}, capture={"miss": "$.nothing"}),
    ]
    project.flow("a", *(step | {"continueOnError": True} for step in steps))
    option = f"--klaus-var=given={from_option}"
    loud = [
        "-vv",
        "-rA",
        "--showlocals",
        "--full-trace",
        "--log-level=DEBUG",
        "--log-file=log.txt",
        "--log-cli-level=DEBUG",
    ]
    emitted = [project.pytest(option, *loud, "--junitxml=a.xml", "--klaus-junit=b.xml", "--klaus-show").expect(1).text]
    emitted += [project.pytest(option, "-q", "-p", "xdist", "-n1", "--klaus-record=recordings").expect(1).text]
    emitted += [
        project.run(form, "--report=junit,tap,html,github", f"--var=given={from_option}").expect(3).text
        for form in ("--json", "--text")
    ]
    emitted += [
        project.klaus("history", "export", "latest", "--format", kind).expect(0).text
        for kind in ("curl", "har", "html")
    ]
    # A command that crashed would leak nothing, so each must end as it should.
    queries = [
        ("history", "show", "latest", "--errors", 0),
        ("history", "show", "latest", "--step", "deliver", 0),
        ("diff", "--all", 4),
    ]
    emitted += [
        project.klaus(*command, form).expect(code).text for *command, code in queries for form in ("--text", "--json")
    ]
    with running_ui(project) as ui:
        page = ui.get("/runs/latest")
        links = set(re.findall(r'href="(/runs/[^"]+/steps/[^"]+)"', page.text))
        pages = [page, ui.get("/compare"), *map(ui.get, links)]
    assert len(links) >= len(steps) and {page.status_code for page in pages} == {200}
    emitted += [page.text for page in pages]
    assert all(emitted)
    written = [path for path in project.folder.rglob("*") if path.is_file() and path.suffix != ".yaml"]
    everything = "\n".join(emitted + [path.read_text("utf-8", "replace") for path in written]).lower()
    assert len(project.lines() + project.lines("errors")) == 4 * (len(steps) + 1)
    leaks = [at for secret in planted for trace in traces(secret) if (at := everything.find(trace.lower())) >= 0]
    assert [everything[max(at - 200, 0) : at + 50] for at in leaks] == []


def test_masking_leaves_the_contract_whole(project):
    secrets = {"A": "passed", "B": "status", "C": "POST", "D": "424242", "E": "login"}
    body = {name: f"{{{{env.{name}}}}}" for name in secrets} | {"status": 424242}
    project.flow("login", get("/mirror", "login", 200, request={"method": "POST", "body": body}))
    project.run(env=secrets).expect(0)
    (line,) = project.lines()
    assert (line["flow"], line["step"], line["status"], line["request"]["method"]) == (
        "login",
        "login",
        "passed",
        "POST",
    )
    assert (line["response"]["status"], line["assertions"][0]["kind"]) == (200, "status")
    assert line["response"]["body"] == dict.fromkeys([*secrets, "***"], "***")


def test_without_guesses_only_what_is_declared_is_masked(project):
    project.yaml("environments/local.yaml", {"literal": "literal-value"})
    project.config(mask={"reveal": ["PUBLIC"], "headers": ["X-Key"], "credentials": False})
    request = {"headers": {"x-key": "key-value", "Authorization": "Bearer literal-token"}}
    project.flow("a", get("/echo/{{env.SHORT}}/{{env.PUBLIC}}/{{literal}}", request=request), env="local")
    project.run(env={"SHORT": "abc", "PUBLIC": "public-value"}).expect(0)
    (line,) = project.lines()
    assert line["request"]["url"].endswith("/abc/public-value/literal-value")
    assert line["request"]["headers"] == {"x-key": "***", "Authorization": "Bearer literal-token"}
    assert line["response"]["body"]["headers"]["x-key"] == "***"


def test_a_later_flows_secret_is_masked_in_an_earlier_flow(project):
    project.api.documents["/document"] = lambda _: {"leak": "only-z-reads-this"}
    project.flow("a", get("/document"))
    project.flow("z", get("/echo/{{env.LATE}}"))
    project.pytest("-k", "a.yaml", env={"LATE": "only-z-reads-this"}).expect(0)
    assert project.lines()[0]["response"]["body"] == {"leak": "***"}


def test_failure_text_hides_credential_headers_that_history_keeps(project):
    project.config(mask={"credentials": False})
    request = {"headers": {"Authorization": "Bearer literal-token", "Cookie": "sid=literal-cookie"}}
    project.flow("a", get("/echo", status=404, request=request))
    project.flow("b", get("/reply?Set-Cookie=s%3D%78%79z", check={"headers": [{"name": "set-cookie", "equals": "no"}]}))
    for text in (project.pytest("-vv").expect(1).text, project.run().expect(4).text):
        assert not re.search("literal-token|literal-cookie|s=xyz", text)
    assert project.lines()[0]["request"]["headers"] == request["headers"]


def test_a_fixtures_output_and_traceback_are_masked(project):
    project.write(
        "conftest.py",
        """
        import os, pytest

        @pytest.fixture
        def broken():
            token = os.environ["TOKEN"]
            print("using", token)
            raise ValueError(token)
        """,
    )
    project.flow("a", get("/echo/{{env.TOKEN}}"), fixtures=["broken"])
    result = project.pytest("--showlocals", env={"TOKEN": "fixture-secret"})
    assert "ValueError: ***" in result.out
    assert "fixture-secret" not in result.text


def test_a_body_is_masked_before_it_is_cut(project):
    project.config(history={"maxBodyBytes": 12})
    project.flow("a", get("/mirror", request={"method": "POST", "body": "123456 {{env.TOKEN}} and more"}))
    project.run(env={"TOKEN": "cut-in-the-middle"}).expect(0)
    response = project.lines()[0]["response"]
    assert (response["bodyStart"], response["bodySize"], "body" in response) == ("123456 *** a", 19, False)


def test_a_hundred_secrets_and_ten_mebibytes_fit_under_the_caps(project):
    secrets = {f"S{number}": f"secret/{number:03}&value" for number in range(100)}
    filler = " ".join(quote(secret) + " é filler" * 100 for secret in secrets.values())
    project.api.documents["/document"] = lambda _: [f"{number} {filler}" for number in range(110)]
    project.flow(
        "a",
        get("/document"),
        failing(request={"method": "POST", "body": {name: f"{{{{env.{name}}}}}" for name in secrets}}),
    )
    project.run(env=secrets, **capped(600)).expect(4)
    body = "".join(project.lines()[0]["response"]["body"])
    assert (body.count("***"), "secret" in body) == (11_000, False)
