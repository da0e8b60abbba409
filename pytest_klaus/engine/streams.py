"""Decides what an SSE or WebSocket step sends and when it has heard enough."""

import time
from typing import Any

from pytest_klaus.engine.checks import ItemJudge, Result
from pytest_klaus.engine.context import Context
from pytest_klaus.errors import StepError
from pytest_klaus.flow.assertions import ItemMatch
from pytest_klaus.flow.model import Step
from pytest_klaus.records import Record
from pytest_klaus.transport import sse
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.messages import Request, Response
from pytest_klaus.values import as_text

_NORMAL_CLOSE_CODES = (None, 1000, 1001)


def read_events(step: Step, request: Request, response: Response, context: Context, stop: Stop) -> list[Result]:
    limits = step.sse
    assert limits is not None and step.request is not None
    until = ItemJudge(limits.until, context.scope) if limits.until else None
    matched = None

    def is_last(event: sse.Event) -> bool:
        nonlocal matched
        if until and until.matches(event["data"]):
            matched = event["data"]
        return matched is not None or len(response.events) >= limits.max_events

    sse.listen(
        context.network(),
        request,
        response,
        stop,
        max_duration_ms=limits.max_duration_ms,
        timeout_covers_stream=step.request.timeout_ms is not None,
        is_last=is_last,
    )
    return (
        [until.outcome(limits.until, "until", "event", matched, [event["data"] for event in response.events])]
        if until and limits.until
        else []
    )


def converse(
    step: Step, request: Request, recorded: Record, response: Response, context: Context, stop: Stop
) -> tuple[list[Result], float]:
    """The results of `expect` and `until`, and when the conversation ended, before the wait for the peer's close."""
    started = time.perf_counter()
    from pytest_klaus.transport.websocket import connected

    ws, scope = step.ws, context.scope
    assert ws is not None
    moves: list[Any] = [scope.value(message) for message in ws.send]
    moves += [("expect", line.expect) if line.expect else scope.value(line.send) for line in ws.script]
    moves += [("until", ws.until)] if ws.until else []
    judges = {id(move[1]): ItemJudge(move[1], scope) for move in moves if isinstance(move, tuple)}
    asserts_close = bool(step.checks and step.checks.close_code is not None)
    results = []
    limits: dict[str, Any] = {"max_duration_ms": ws.max_duration_ms, "subprotocols": ws.subprotocols}
    context.network().route(split_url(request.url, "ws"))
    response.overhead_seconds = time.perf_counter() - started
    with connected(context.network(), request, response, stop, **limits) as conversation:

        def receive() -> str | None:
            return conversation.receive() if len(response.messages) < ws.max_messages else None

        def wait_for(kind: str, entry: ItemMatch) -> Result:
            before, by = len(response.messages), judges[id(entry)]
            matched = next(filter(by.matches, iter(receive, None)), None)
            return by.outcome(entry, kind, "message", matched, response.messages[before:])

        for move in moves:
            if isinstance(move, tuple):
                results.append(wait_for(*move))
                if not results[-1].ok:
                    break
            else:
                conversation.send(as_text(move))
                recorded.setdefault("body", []).append(move)
        else:
            ends_on_a_match = bool(moves) and isinstance(moves[-1], tuple)
            while (asserts_close or not ends_on_a_match) and receive() is not None:
                pass
        ended_at = time.perf_counter()
    if response.close_code not in _NORMAL_CLOSE_CODES and not asserts_close:
        reason = f" ({response.close_reason})" if response.close_reason else ""
        raise StepError(
            f"the peer closed the WebSocket with code {response.close_code}{reason}; if it should, assert closeCode"
        )
    return results, ended_at
