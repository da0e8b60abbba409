"""Answers a step from its history line, if it makes the request that was recorded."""

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.checks.conditions import named_in
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.features.replay.requests import require_same
from pytest_klaus.features.replay.responses import RecordedExchange, ReplayedResponse, shortened
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.flow.model import Step
from pytest_klaus.model.records import MASK
from pytest_klaus.model.size_limits import cut_of
from pytest_klaus.transport.cookies import name_and_value


def answer_request(action: WebAction, replay: StepReplay, cookies: dict[str, str]) -> list[Result]:
    """`cookies` has those that the flow's earlier steps received, and is added to."""
    exchange = _recorded_exchange(action, replay)
    line = exchange.line
    if line.response is None:
        raise exchange.error()
    response = ReplayedResponse(line, line.response)
    response.parse_as, exchange.response = exchange.response.parse_as, response
    if action.jar is not None:
        cookies.update(map(name_and_value, response.set_cookies))
        if line.redirects:
            # History has only the last response, so any cookie may have been set.
            cookies[MASK] = ""
        exchange.cookies = cookies
    replay.is_answered = True
    if exchange.kind != "http":
        from pytest_klaus.features.replay.streams import RecordedStream

        return RecordedStream(action, exchange, replay).play() + replay.failures_to_repeat()
    if response.content is None:
        raise exchange.error()
    return replay.failures_to_repeat()


def answer_call(action: Action, replay: StepReplay) -> list[Result]:
    exchange = _recorded_exchange(action, replay)
    if (response := exchange.line.response) is None:
        if failed := next((entry for entry in exchange.line.assertions if entry.kind == "call"), None):
            action.is_cut_short = True
            return [result(action.step, "call", "call", False, ABSENT, ABSENT, failed.message or "")]
        raise exchange.error()
    replay.is_answered, exchange.value = True, response.body
    if (cut := cut_of(response, "body")) and _reads_result(action.step):
        raise StepError(shortened("the result", cut.size))
    return replay.failures_to_repeat()


def _reads_result(step: Step) -> bool:
    block = step.checks
    checks_it = block and (block.reads_body or block.snapshot or "response" in named_in(block))
    return bool(step.capture or step.collect or checks_it)


def _recorded_exchange(action: Action, replay: StepReplay) -> RecordedExchange:
    """If the flow was recorded several times, from a recording that made the same request. Raises StepError."""
    recordings, first_error = list(replay.recordings), None
    for index in range(len(recordings) or 1):
        if index:
            replay.use_recordings(recordings[index:])
            action.prepare()
        try:
            require_same(line := replay.answer(), action, replay)
        except StepError as error:
            first_error = first_error or error
            continue
        action.exchange = exchange = RecordedExchange(action.exchange, line)
        return exchange
    replay.use_recordings(recordings)
    raise first_error or StepError("the step has no recording")
