"""--klaus-jobs: flows run ahead on threads, while pytest goes through its tests in order and collects each result."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, NamedTuple

import pytest

# Here and not on a job's thread: while it loads, it hides a warning by a global filter, which pytest resets per test.
import requests  # noqa: F401

from pytest_klaus.engine.engine import Engine, Fixtures
from pytest_klaus.engine.execution import Executions
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST, FlowTest
from pytest_klaus.plugin.run.apps import AppFixtures
from pytest_klaus.plugin.run.eligibility import Eligibility, will_be_skipped

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps

# On a stop, a request under way gets this long: its response may hold an id that the cleanup needs.
_GRACE_SECONDS = 1
# Windows delivers Ctrl-C only between waits.
_WAIT_SECONDS = 0.1


class _Job(NamedTuple):
    future: "Future[Executions | None]"
    stops: Stops


class Jobs:
    def __init__(self, session: pytest.Session, engine: Engine, app_fixtures: AppFixtures, count: int) -> None:
        self.ran_alone: Counter[str] = Counter()
        self.was_interrupted = False
        self._session = session
        self._engine = engine
        self._app_fixtures = app_fixtures
        self._eligibility = Eligibility(session.config)
        self._threads = ThreadPoolExecutor(count, "klaus-job")
        self._jobs: dict[FlowTest, _Job] = {}
        self._next_to_start = 0
        self._failed_positions: list[int] = []
        session.config.pluginmanager.register(self._eligibility, "klaus-eligibility")

    def execute(self, item: pytest.Function, test: FlowTest) -> Executions | None:
        """None if the flow is to run on the main thread instead."""
        apps = self._app_fixtures.apps(item.funcargs["klaus_app"])
        if cause := self._eligibility.cause_to_run_alone(item) or (apps and apps.cause_to_run_alone):
            if test not in self._jobs:
                self.ran_alone[cause] += not test.has_run
                return None
        elif not test.has_run:
            if test not in self._jobs:
                self._start(test, test.variables(item.funcargs), apps)
            self._start_those_after(test.position)
        return self._result(test) if test in self._jobs else None

    def stop(self) -> dict[FlowTest, Executions]:
        """Ends the flows that ran ahead, cleanup included, and returns those that had started."""
        jobs, self._jobs = self._jobs, {}
        started = {test: job for test, job in jobs.items() if not job.future.cancel()}
        if started:
            self._wind_down(list(started.values()))
        return {test: result for test, job in started.items() if (result := job.future.result())}

    def close(self) -> None:
        self._threads.shutdown()

    def _wind_down(self, jobs: list[_Job]) -> None:
        every = [self._engine.stops, *(job.stops for job in jobs)]
        for stops in every:
            stops.steps.request(_GRACE_SECONDS)
        while True:
            try:
                return _wait_for([job.future for job in jobs])
            except KeyboardInterrupt:
                # The first Ctrl-C may come after -x has stopped the flows. Only a second one cuts their cleanup short.
                for stops in every if self.was_interrupted else ():
                    stops.steps.request()
                    stops.cleanup.request()
                self.was_interrupted = True

    def _result(self, test: FlowTest) -> Executions | None:
        job = self._jobs[test]
        try:
            _wait_for([job.future])
        except KeyboardInterrupt as interruption:
            self.was_interrupted = True
            for other in self._jobs.values():
                other.future.cancel()
            self._wind_down([other for other in self._jobs.values() if not other.future.cancelled()])
            if job.future.cancelled() or (result := job.future.result()) is None:
                raise
            result.interruption = interruption.with_traceback(None)
        del self._jobs[test]
        return job.future.result()

    def _start_those_after(self, position: int) -> None:
        """Starts the later flows, up to the first test that must run alone."""
        items = self._session.items
        self._next_to_start = max(self._next_to_start, position + 1)
        while self._next_to_start < len(items):
            item = items[self._next_to_start]
            if not will_be_skipped(item):
                if not (isinstance(item, pytest.Function) and FLOW_TEST in item.stash):
                    return
                values = self._eligibility.values_ahead(item)
                if values is None or not isinstance(values["klaus_vars"], Mapping):
                    return
                if (apps := self._app_fixtures.apps(values["klaus_app"])) and apps.cause_to_run_alone:
                    return
                self._start(item.stash[FLOW_TEST], item.stash[FLOW_TEST].variables(values), apps)
            self._next_to_start += 1

    def _start(self, test: FlowTest, fixtures: Fixtures, apps: "Apps | None") -> None:
        stops = Stops()
        self._jobs[test] = _Job(self._threads.submit(self._work, test, fixtures, apps, stops), stops)

    def _work(self, test: FlowTest, fixtures: Fixtures, apps: "Apps | None", stops: Stops) -> Executions | None:
        """With -x or --maxfail, a flow does not start once it is clear that pytest will stop before it."""
        maxfail = self._session.config.option.maxfail
        if maxfail and sum(failed < test.position for failed in self._failed_positions) >= maxfail:
            return None
        result = self._engine.execute(test.case, fixtures, stops, apps=apps)
        if result.own.went_wrong and maxfail:
            self._failed_positions.append(test.position)
        return result


def _wait_for(futures: "list[Future[Executions | None]]") -> None:
    while wait(futures, _WAIT_SECONDS).not_done:
        pass
