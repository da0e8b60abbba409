"""HTTP and SSE steps that keep what an OpenAPI check needs: the redirects they followed, and their operation."""

from typing import NamedTuple, cast

from pytest_klaus.engine.checks.results import Result
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.steps.http import HttpAction
from pytest_klaus.engine.steps.sse import SseAction
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.model.records import StepRecord
from pytest_klaus.transport.address import Address
from pytest_klaus.transport.base import Answer, Hop
from pytest_klaus.transport.client import Client
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import take_head
from pytest_klaus.transport.messages import Response


class Exchange(NamedTuple):
    """One hop that was answered."""

    method: str
    url: str
    response: Response
    is_at_first_origin: bool = True


class _HopLog:
    """Wraps the client to note each redirect's method, status and headers, which the final response lacks."""

    def __init__(self, client: Client) -> None:
        self.heads: list[tuple[Hop, Response]] = []
        self._client = client

    def transport(self, address: Address) -> "_HopLog":
        self._transport = self._client.transport(address)
        return self

    def send(self, hop: Hop) -> Answer:
        answer, head = self._transport.send(hop), Response()
        take_head(head, answer.status, answer.header_lines, hop.address, None)
        self.heads.append((hop, head))
        return answer

    def peer(self, address: Address) -> str:
        return self._transport.peer(address)


class OpenApiAction(WebAction):
    # The operation that gave the final response.
    operation: str | None = None
    _hop_log: _HopLog | None = None

    def exchange(self, stop: Stop) -> list[Result]:
        if self.request.max_redirects is not None:
            self._hop_log = log = _HopLog(self.context.client())
            self.context = self.context.with_scope(self.context.scope)
            self.context.client = lambda: cast(Client, log)  # type: ignore[method-assign]
        return super().exchange(stop)  # type: ignore[safe-super]

    @property
    def exchanges(self) -> list[Exchange]:
        if self._hop_log is None:
            return [Exchange(self.request.method, self.request.url, self.response)]
        *earlier, (last, _) = self._hop_log.heads
        # An earlier 401 was a Digest challenge.
        heads = [*((hop, head) for hop, head in earlier if head.status != 401), (last, self.response)]
        home = heads[0][0].address.origin
        return [Exchange(hop.method, hop.address.url, head, hop.address.origin == home) for hop, head in heads]

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.operation = self.operation


class _OpenApiHttp(OpenApiAction, HttpAction):
    pass


class _OpenApiSse(OpenApiAction, SseAction):
    pass


def watched(action: Action) -> Action:
    """An HTTP or SSE action becomes its OpenApiAction. Any other is returned as it is."""
    if isinstance(action, SseAction):
        return _OpenApiSse(action.step, action.context)
    return _OpenApiHttp(action.step, action.context) if isinstance(action, HttpAction) else action
