"""Checks and records the requests of one test or fixture, as the engine does the steps of a flow."""

import linecache
import time
import zlib
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from pytest_klaus.base.errors import Place, StepError
from pytest_klaus.base.urls import URL, path_of
from pytest_klaus.compare.ids import ids_in
from pytest_klaus.compare.routes import framework_route, guessed_route
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Evidence, StepResult
from pytest_klaus.engine.recording import Observation
from pytest_klaus.features.watch.calls import Call
from pytest_klaus.features.watch.exchanges import exchange_of
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import FlowId, StepId
from pytest_klaus.model.records import StepRecord


class Clock:
    """The real time, even while a test has frozen it: freezegun and time-machine leave this counter alone."""

    def __init__(self) -> None:
        self.now = time.perf_counter
        self._start = datetime.now(UTC), self.now()

    def moment(self, reading: float) -> datetime:
        return self._start[0] + timedelta(seconds=reading - self._start[1])


class Settings:
    """What the tests of one folder share. It knows the app that the request at hand went to."""

    def __init__(self, make_context: Callable[[dict[str, str]], Context]) -> None:
        self._variables: dict[str, str] = {}
        self._call: Call | None = None
        self.context = make_context(self._variables)
        self.context.watched = self

    def look_at(self, call: Call | None) -> None:
        """`baseUrl` is where the request went, so that `{{baseUrl}}/openapi.json` needs no environment."""
        self._call = call
        if call and (parts := URL.match(call.url)):
            self._variables["baseUrl"] = call.url[: parts.end(2)]

    def served_at(self, url: str) -> tuple[object, Callable[[], str]] | None:
        app, origin = self._call and self._call.app, self._variables.get("baseUrl")
        if not (app and url.startswith((f"{origin}/", "http://testserver/"))):
            return None

        def fetch() -> str:
            try:
                text = app.document("/" + url.split("/", 3)[3])
            except Exception as error:
                raise StepError(f"the app raised {type(error).__name__}: {error}") from None
            if text is None:
                raise StepError("the app under test gave no document there; save it as a file, and name that")
            return text

        return app.itself, fetch


class _Request(Observation):
    is_in_a_loop = False

    @property
    def request_as_written(self) -> tuple[str | None, bool]:
        if self.is_in_a_loop:
            return "loop", True
        query = self.exchange.response.url.partition("?")[2]
        names = sorted({name for name, _ in parse_qsl(query, keep_blank_values=True)}) if query else []
        return f"{zlib.crc32(ascii(names).encode()):08x}", False

    def describe(self, record: StepRecord) -> None:
        super().describe(record)
        record.source = "python"


class Logged(NamedTuple):
    record: StepRecord
    result: StepResult
    place: Place
    is_in_process: bool


def operation_of(call: Call, ids: Container[str] = ()) -> str:
    path = path_of(call.url)
    return f"{call.method} {(call.route and framework_route(path, *call.route)) or guessed_route(path, ids)}"


class Log:
    def __init__(self, flow: FlowId, path: Path, settings: Settings, engine: Engine, clock: Clock, limit: int) -> None:
        self.id = flow
        self.settings = settings
        self.checks, self._recorder = engine.checks_for(settings.context)
        self.steps: list[Logged] = []
        self.past_the_limit = 0
        # The texts that its bodies had under names such as `id`, if a route had to be guessed.
        self.ids: set[str] = set()
        self._path = path
        self._clock = clock
        self._limit = limit
        self._counts: Counter[str] = Counter()
        self._secrets = engine.secrets

    def add(self, calls: list[Call], shared_ids: list[set[str]], service_of: Callable[[Call], str]) -> None:
        calls.sort(key=lambda call: call.started)
        # Sent again from the same line: by a loop, by Hypothesis or by threads, and so in no fixed order or number.
        sites = Counter((call.operation, call.callers) for call in calls)
        known = _Ids([self.ids, *shared_ids], self._secrets)
        for call in calls:
            request = _Request(StepId(self.id, ""), exchange_of(call))
            request.is_in_a_loop = sites[call.operation, call.callers] > 1
            request.exchange.service = service_of(call) or None
            self._add(call, request, call.operation if call.route else operation_of(call, known))
            if call.route is None:
                sent, response = request.exchange.request, request.exchange.response
                self.ids.update(ids_in(sent and sent.body, None if response.undecoded else response.json))

    def _add(self, call: Call, request: _Request, route: str) -> None:
        request.started_at = self._clock.moment(call.started)
        if call.error is not None:
            request.error, request.traceback, request.cause = call.error, call.traceback, "exchange"
        self.settings.look_at(call)
        try:
            self._recorder.check(request)
        except StepError as error:
            request.error, request.cause = str(error), "flow"
        finally:
            self.settings.look_at(None)
        request.exchange.route = route
        operation = request.exchange.operation = request.exchange.operation or route
        self._counts[operation] += 1
        if (number := self._counts[operation]) > self._limit:
            self.past_the_limit += 1
            return
        request.id = StepId(self.id, operation if number == 1 else f"{operation} #{number}")
        record, shown, _ = self._recorder.record(request)
        own = next((caller for caller in call.callers if caller[0] == str(self._path)), None)
        file, line = own or next(iter(call.callers), (str(self._path), 0))
        place = Place(Path(file), line)
        evidence = None
        if shown:
            quoted = place._replace(source=self._recorder.masker.text(linecache.getline(file, line).rstrip()))
            evidence = Evidence(shown, quoted, [quoted] * sum(not result.ok for result in request.results), ())
        started_at, took = request.started_at, record.duration_ms
        result = StepResult(
            request.id, line, record.status, request.cause, started_at, took, None, evidence, request.notes
        )
        self.steps.append(Logged(record, result, place, call.app is not None))


@dataclass
class _Ids:
    """A step's name is not masked, so a secret in a path counts as an id too."""

    groups: list[set[str]]
    secrets: Secrets

    def __contains__(self, text: object) -> bool:
        return any(text in group for group in self.groups) or bool(self.secrets.spans(str(text)))
