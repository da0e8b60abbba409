"""TLS, the proxy and the host guard hold for HTTP, SSE and WebSocket alike."""

import ssl
from contextlib import contextmanager

import pytest
import trustme

from tests.support.api import running_api
from tests.support.project import get, posix_only, wait_until
from tests.support.raw import refusing_port

KINDS = ("http", "sse", "ws")


def flows_to(project, host, *, secure=False):
    s = "s" if secure else ""
    project.flow("http", get(f"http{s}://{host}/echo", "http", 200))
    project.flow("sse", get(f"http{s}://{host}/events", "sse", sse={}, check={"eventCount": {"min": 1}}))
    socket = {"url": f"ws{s}://{host}/socket", "send": ["hi"], "until": {"equals": "hi"}}
    project.flow("ws", {"name": "ws", "ws": socket})


def assert_all_errors(project, words):
    assert [words in project.errors().get(kind, "") for kind in KINDS] == [True] * 3, project.errors()


@pytest.fixture
def authority(project):
    made = trustme.CA()
    made.cert_pem.write_to_path(project.folder / "ca.pem")
    return made


def server_context(authority, name="127.0.0.1"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


def test_a_private_authority_must_be_named(project, authority):
    with running_api(server_context(authority)) as api:
        flows_to(project, f"127.0.0.1:{api.port}", secure=True)
        project.run().expect(3)
        assert_all_errors(project, "is not trusted")
        assert api.requests == []
        project.run(env={"REQUESTS_CA_BUNDLE": str(project.folder / "ca.pem")}).expect(0)
        project.config(http={"tls": {"ca": "ca.pem"}})
        project.run().expect(0)


def test_a_certificate_for_another_host_is_refused_unless_insecure(project, authority):
    with running_api(server_context(authority, "other.test")) as api:
        flows_to(project, f"127.0.0.1:{api.port}", secure=True)
        project.config(http={"tls": {"ca": "ca.pem"}})
        project.run().expect(3)
        assert_all_errors(project, "it is for another host")
        project.config(http={"tls": {"insecure": True}})
        project.pytest("-Werror").expect(0)


def test_client_certificates(project, authority):
    context = server_context(authority)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    client = authority.issue_cert("client.test")
    client.cert_chain_pems[0].write_to_path(project.folder / "client.pem")
    client.private_key_pem.write_to_path(project.folder / "client.key")
    with running_api(context) as api:
        flows_to(project, f"127.0.0.1:{api.port}", secure=True)
        project.config(http={"tls": {"ca": "ca.pem"}})
        assert project.run().expect(3).json["summary"]["error"] == 3
        project.config(http={"tls": {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}})
        project.run().expect(0)


@contextmanager
def running_proxy(project, *more):
    """A real proxy process that wants a password. Gives its address."""
    options = ["--hostname=127.0.0.1", "--port=0", "--port-file=proxy.port", "--log-file=proxy.log", "--data-dir=proxy"]
    options += ["--basic-auth=ada:proxy-password", "--num-workers=1", "--num-acceptors=1"]
    port_file = project.folder / "proxy.port"
    with project.start("-m", "proxy", *options, *more) as process:
        try:
            wait_until(lambda: port_file.exists() and port_file.read_bytes())
            yield f"127.0.0.1:{int(port_file.read_bytes())}"
        finally:
            process.terminate()


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_every_kind_of_step_goes_through_the_proxy(project, authority, secure):
    with running_proxy(project) as proxy, running_api(server_context(authority) if secure else None) as api:
        flows_to(project, f"127.0.0.1:{api.port}", secure=secure)
        project.config(http={"proxy": f"http://ada:{{{{env.PASSWORD}}}}@{proxy}", "tls": {"ca": "ca.pem"}})
        refused = project.run(env={"PASSWORD": "wrong-password"})
        assert (refused.json["summary"]["passed"], api.requests) == (0, [])
        assert "407" in project.errors()["ws"]
        project.run(env={"PASSWORD": "proxy-password"}).expect(0)
        tunnelled = [request for request in api.requests if secure or request.path == "/socket"]
        assert tunnelled and not any("Proxy-Authorization" in request.headers for request in tunnelled)


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_the_proxy_itself_may_be_behind_tls(project, authority, secure):
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(project.folder / "proxy.pem")
    with (
        running_proxy(project, "--cert-file=proxy.pem", "--key-file=proxy.pem") as proxy,
        running_api(server_context(authority) if secure else None) as api,
    ):
        flows_to(project, f"127.0.0.1:{api.port}", secure=secure)
        project.config(http={"proxy": f"https://ada:proxy-password@{proxy}", "tls": {"ca": "ca.pem"}})
        project.run().expect(3)
        assert project.statuses() == {"http": "passed", "sse": "passed", "ws": "error"}
        assert "not an https:// one" in project.errors()["ws"]
        project.config(http={"proxy": f"https://ada:proxy-password@{proxy}"})
        project.run().expect(3)
        assert "is not trusted" in project.errors()["http"]


@posix_only
def test_no_proxy_names_the_hosts_to_reach_directly(flows):
    # A spelling of 127.0.0.1 that is not taken for loopback.
    flows.flow("a", get(f"http://127.1:{flows.api.port}/echo", status=200))
    with refusing_port() as port:
        proxy = {"http_proxy": f"http://127.0.0.1:{port}"}
        assert flows.run(os_variables=proxy | {"no_proxy": "other.test"}) == {"a": "error"}
        assert flows.run(os_variables=proxy | {"no_proxy": "other.test,127.1"}) == {"a": "passed"}


def test_the_environments_proxy_is_used_but_never_for_loopback(project):
    flows_to(project, f"127.0.0.1:{project.api.port}")
    with refusing_port() as port:
        project.run(env={"http_proxy": f"http://127.0.0.1:{port}"}).expect(0)
    project.flow("far", get("http://api.invalid/echo", status=200))
    project.klaus("run", "flows/far.yaml", env={"http_proxy": project.api.url}).expect(0)
    assert project.api.requests[-1].headers["Host"] == "api.invalid"


def test_the_guard_is_checked_before_every_connection(project):
    with running_api() as forbidden:
        flows_to(project, f"127.0.0.1:{forbidden.port}")
        grant = {
            "grant": "client_credentials",
            "tokenUrl": f"{forbidden.url}/token",
            "clientId": "a",
            "clientSecret": "b",
        }
        project.flow("token", get("/echo", "token", request={"auth": {"oauth2": grant}}))
        project.flow("hop", get(f"/reply?status=302&Location={forbidden.url}", "hop"), http={"followRedirects": True})
        project.flow("disguised", get(f"{project.api.url}@127.0.0.1:{forbidden.port}/echo", "disguised"))
        project.flow("allowed", get("/echo", "allowed"))
        project.config(guard={"allowedHosts": [f"127.0.0.1:{project.api.port}", "*.test"]})
        project.run().expect(3)
        assert forbidden.requests == []
    assert {step for step, error in project.errors().items() if "guard.allowedHosts" in error} == {
        *KINDS,
        "token",
        "hop",
        "disguised",
    }
    assert project.statuses()["allowed"] == "passed"
