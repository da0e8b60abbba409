"""Builds each request and asks the guards, in place of sending it."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from pytest_klaus.base.values import ABSENT, leaves
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.recording import Observation
from pytest_klaus.engine.responder import FlowResponder, Responder, RunResponder
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.features.dry_run.scope import DryScope, unknown
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import Auth, Capture
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import MASK, StepRecord
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.deadline import Stop

_ENCODED_TEMPLATE = re.compile(r"%7B%7B.*?%7D%7D")
_UNKNOWN_ORIGIN = re.compile(r"(?:\w+://)?[^/?#]*\{\{")
_OF_AN_APP = {"baseUrl": "http://testserver", "wsUrl": "ws://testserver"}


class DryRun(RunResponder):
    is_live = has_answers = False
    scope = DryScope

    def __init__(self, has_app: Callable[[], bool]) -> None:
        self._has_app = has_app

    def default_urls(self) -> dict[str, str]:
        return _OF_AN_APP if self._has_app() else {}

    def for_flows(self, case: Case, param: str | None) -> dict[Case, FlowResponder]:
        return dict.fromkeys(case.with_needs(), _DryFlow())


class _DryFlow(FlowResponder):
    def for_step(self, step: Step, step_id: StepId) -> Responder:
        return _DryStep(step, is_first_pass=step_id.loop in (None, 1))


class _DryStep(Responder):
    may_retry = False

    def __init__(self, step: Step, *, is_first_pass: bool) -> None:
        super().__init__()
        self.step, self.is_first_pass = step, is_first_pass

    def prepare(self, action: Action, stop: Stop) -> None:
        try:
            action.prepare()
        finally:
            if request := action.exchange.request:
                request.url = _ENCODED_TEMPLATE.sub(lambda found: unquote(found[0]), request.url)
        if action.step.call and action.context.read_only:
            action.context.refuse(f'the call of "{action.step.call}"')

    def answer(self, action: Action, stop: Stop) -> list[Result]:
        if isinstance(action, WebAction):
            _complete(action)
        elif action.step.flow:
            action.perform(stop)
        action.is_cut_short, action.skip_reason, action.exchange.value = True, None, ABSENT
        return []

    def capture(self, name: str, source: str | Capture, exchange: Exchange, scope: Scope, *, as_list: bool) -> Any:
        return [unknown(name)] if as_list else unknown(name)

    def settle(self, attempt: Observation) -> None:
        """The flow goes on after a refusal, so that one dry run shows them all."""
        assert isinstance(attempt, Attempt)
        attempt.step = replace(attempt.step, continue_on_error=True)
        if attempt.skip_reason is None:
            attempt.captures = {name: unknown(name) for name in attempt.step.capture}
        if attempt.status == "passed":
            attempt.skip("a dry run sends nothing", "flow")

    def describe(self, record: StepRecord) -> None:
        record.attempts = record.captures = None


def _complete(action: WebAction) -> None:
    """Adds what the action would fill in only as it sends."""
    request, context, ws = action.exchange.request, action.context, action.step.ws
    assert request is not None
    if ws:
        messages = [*ws.send, *(line.send for line in ws.script if not line.expect)]
        request.body = context.scope.value(messages) or ABSENT
    if isinstance(auth := action.auth(), Auth):
        for text in (leaf for leaf in leaves(auth.node.to_json([])) if isinstance(leaf, str)):
            context.scope.text(text)
        request.headers = {name: value for name, value in request.headers.items() if name.lower() != "authorization"}
        request.headers["Authorization"] = f"{'Basic' if auth.basic else 'Digest' if auth.digest else 'Bearer'} {MASK}"
        if auth.oauth2:
            _ask_guard(context.scope.url(auth.oauth2.token_url), "http", context)
    _ask_guard(action.request.url, "ws" if ws else "http", context)


def _ask_guard(url: str, scheme: Any, context: Context) -> None:
    if not _UNKNOWN_ORIGIN.match(url):
        context.client().transport(split_url(url, scheme))
