import asyncio
import signal
from contextlib import contextmanager

import pytest
from aiohttp import web

from tests.support.project import failing, finish, get, posix_only, wait_until
from tests.support.serving import serving


@contextmanager
def broadcasting():
    """What is posted goes to whoever listens at that moment. A WebSocket listens once it has said `subscribe`."""
    listeners = []

    async def events(request):
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        listeners.append(lambda text: stream.write(f"data: {text}\n\n".encode()))
        await stream.prepare(request)
        await asyncio.Event().wait()

    async def socket(request):
        peer = web.WebSocketResponse()
        await peer.prepare(request)
        async for message in peer:
            if message.data == "subscribe":
                listeners.append(peer.send_str)
            else:
                await asyncio.sleep(0.2)
                await peer.send_str("ack")
        return peer

    async def publish(request):
        await asyncio.sleep(0.05)
        for listener in listeners:
            await listener(f'{{"id": {len(listeners)}7}}')
        return web.json_response({"id": int(f"{len(listeners)}7")})

    application = web.Application()
    application.add_routes([web.get("/events", events), web.get("/socket", socket), web.get("/publish", publish)])
    with serving(application) as port:
        yield {"base": f"http://127.0.0.1:{port}", "ws": f"ws://127.0.0.1:{port}"}


AN_EVENT = {"path": "$.id", "exists": True}
SCRIPT = [{"send": "hello"}, {"expect": {"equals": "ack"}}, {"send": "subscribe"}, {"expect": AN_EVENT}]
SAME_ID = [{"path": "$.id", "equals": "{{made}}"}]
LISTENERS = {
    "sse": get("/events", "listen", sse={"until": AN_EVENT}, check={"events": SAME_ID}),
    "ws": {"name": "listen", "ws": {"url": "{{ws}}/socket", "script": SCRIPT}, "assert": {"messages": SAME_ID}},
}


@pytest.mark.parametrize("kind", LISTENERS)
def test_an_event_caused_by_a_later_step_is_heard_and_captured(flows, kind):
    listen = LISTENERS[kind] | {"background": True, "capture": {"heard": {"received": "$[-1].id"}}}
    act = get("/publish", "act", capture={"made": "$.id"})
    flows.flow("a", listen, act, {"name": "same", "wait": "listen", "assert": {"that": ["{{ heard == made }}"]}})
    with broadcasting() as server:
        assert flows.run(variables=server) == {"a": "passed"}, flows.stored
    assert list(flows.statuses()) == ["act", "listen", "same"]


def quiet(name="listen", **keys):
    sse = {"until": {"equals": "never"}, "maxDurationMs": 300}
    return get("/events?data=x&stay", name, **({"sse": sse, "background": True} | keys))


def test_without_a_wait_it_ends_before_the_cleanup(flows):
    flows.flow("a", quiet(), get("/echo", "act"), get("/echo", "tidy", always=True))
    assert flows.run() == {"a": "failed"}
    assert list(flows.statuses().items()) == [("act", "passed"), ("listen", "failed"), ("tidy", "passed")]


def test_its_failure_skips_the_step_that_waits(flows):
    flows.flow("a", quiet(), get("/echo", "after", wait="listen"))
    flows.flow("b", quiet("other"), failing(), get("/echo", "last"))
    assert flows.run() == {"a": "failed", "b": "failed"}
    assert (flows.steps()["after"]["skipReason"], flows.statuses()["other"]) == ('step "listen" failed', "failed")


def test_a_stream_that_does_not_open_stops_the_flow_at_once(flows):
    flows.flow("a", get("/reply?status=401", "listen", 200, sse={}, background=True), get("/echo", "act"))
    assert (flows.run(), flows.statuses()) == ({"a": "failed"}, {"listen": "failed", "act": "skipped"})


@posix_only
@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_it_and_the_cleanup_runs(project, jobs):
    listen = quiet(sse={"maxDurationMs": 100_000})
    project.flow("a", listen, get("/hold", "act"), get("/echo", "tidy", always=True))
    process = project.start("-m", "pytest", f"--klaus-jobs={jobs}")
    wait_until(lambda: "/hold" in project.api.paths)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 2
    assert project.statuses() == {"tidy": "passed", "act": "error", "listen": "error"}


@pytest.mark.parametrize(
    "steps, words",
    [
        ([get("/echo", background=True)], "needs an SSE or a WebSocket step"),
        ([quiet(retry={"count": 1})], 'a background step cannot have "retry"'),
        ([quiet(), get("/echo", wait="listne")], 'did you mean "listen"?'),
        ([get("/echo", "first"), get("/echo", wait="first")], "give it background: true"),
        ([quiet(capture={"id": {"received": "$"}}), get("/echo/{{id}}")], "add wait: listen"),
        ([quiet(), get("/echo", **{"if": "steps.listen.status == passed"})], "add wait: listen"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_found_at_load_time(flows, steps, words):
    flows.flow("a", *steps)
    assert words in flows.problems()
