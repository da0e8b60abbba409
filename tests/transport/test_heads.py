"""The status line and headers of a response, as odd servers write them."""

import pytest

from tests.support.project import get
from tests.support.raw import answer, frame, handshake, head, running_raw, then_silence

ODD_LINES = {
    "space in a name": "Bad Name: 1",
    "space before the colon": "Name : 1",
    "no colon": "a warning that was printed by mistake",
    "no name": ": 1",
    "not ASCII": "Größe: 1",
    "folded": "Long: a\r\n\tb",
    "many": "\r\n".join(f"X-{number}: 1" for number in range(500)),
    "long": "Long: " + "a" * 100_000,
}
DEBUG_IS_ON = {"headers": [{"name": "X-Debug", "equals": "on"}]}


def with_lines(lines):
    def upgrade(request):
        yield handshake(request)[:-2] + f"{lines}\r\nX-Debug: on\r\n\r\n".encode("latin-1") + frame(b"hi")

    return {
        "http": then_silence(
            head("text/plain", lines, "X-Debug: on", "Content-Length: 2", "Connection: close") + b"hi"
        ),
        "sse": answer(b"data: hi\n\n", "text/event-stream", lines, "X-Debug: on"),
        "ws": upgrade,
    }


def run_each_kind(flows, lines):
    with running_raw(with_lines(lines)) as host:
        flows.config(http={"timeoutMs": 4000})
        flows.flow("http", get(f"http://{host}/http", "http", check=DEBUG_IS_ON | {"bodyText": {"equals": "hi"}}))
        flows.flow("sse", get(f"http://{host}/sse", "sse", sse={"until": {"equals": "hi"}}, check=DEBUG_IS_ON))
        socket = {"url": f"ws://{host}/ws", "until": {"equals": "hi"}}
        flows.flow("ws", {"name": "ws", "ws": socket, "assert": DEBUG_IS_ON})
        return set(flows.run().values())


@pytest.mark.parametrize("name", ODD_LINES)
def test_the_headers_after_an_odd_line_are_read(flows, name):
    assert run_each_kind(flows, ODD_LINES[name]) == {"passed"}


def test_odd_lines_are_recorded_as_a_browser_reads_them(flows):
    run_each_kind(flows, "Bad Name: 1\r\nName : 2\r\nLong: a\r\n  b\r\nnothing")
    for line in flows.lines():
        assert line["response"]["headers"].items() >= {("bad name", "1"), ("name", "2"), ("long", "a b")}


def test_the_limit_on_headers_is_named(flows):
    assert run_each_kind(flows, "\r\n".join(["A: " + "a" * 1000] * 1100)) == {"error"}
    assert all("pass the limit of 1,048,576 bytes" in error for error in flows.errors().values())


@pytest.mark.parametrize("framing", ["Transfer-Encoding: chunked", "Content-Length: 999999999999"])
@pytest.mark.parametrize(("method", "status"), [("GET", 304), ("DELETE", 204), ("HEAD", 200)])
def test_no_body_is_awaited_where_there_can_be_none(flows, method, status, framing):
    script = then_silence(head("text/plain", framing, "Content-Encoding: gzip", status=status))
    with running_raw({"a": script}) as host:
        request = {"method": method, "timeoutMs": 4000}
        flows.flow("a", get(f"http://{host}/a", "a", status, request=request, check={"bodyText": {"equals": ""}}))
        assert flows.run() == {"a": "passed"}


def test_a_websocket_handshake_may_follow_early_hints(flows):
    with running_raw({"a": lambda request: [b"HTTP/1.1 103 X\r\n\r\n", handshake(request), frame(b"hi")]}) as host:
        flows.flow("a", {"name": "a", "ws": {"url": f"ws://{host}/a", "until": {"equals": "hi"}}})
        assert flows.run() == {"a": "passed"}


def test_a_websocket_handshake_must_answer_our_key(flows):
    with running_raw({"a": handshake(b"Sec-WebSocket-Key: another")}) as host:
        flows.flow("a", {"name": "a", "ws": {"url": f"ws://{host}/a"}})
        flows.run()
    assert "invalid WebSocket handshake" in flows.errors()["a"]


def test_a_connection_header_for_every_step_does_not_undo_an_upgrade(flows):
    socket = {"url": "{{ws}}/socket", "send": ["hi"], "until": {"equals": "hi"}}
    flows.flow("a", {"name": "a", "ws": socket}, http={"headers": {"connection": "keep-alive"}})
    assert flows.run() == {"a": "passed"}


def test_one_connection_serves_steps_with_and_without_a_body(flows):
    paths = ["/echo", "/reply?status=204", "/events?data=chunked", "/reply?status=302&Location=/echo"]
    flows.flow("a", *map(get, paths), http={"followRedirects": True})
    assert flows.run() == {"a": "passed"}
    assert len({id(request.protocol) for request in flows.api.requests}) == 1
