"""--klaus-jobs: flows run ahead on threads, while pytest goes through its tests in order and collects each result."""

import math
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import pytest

from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.run import Execution, Fixtures, Run
from pytest_klaus.plugin.collect import FlowItem
from pytest_klaus.plugin.eligibility import Eligibility, will_be_skipped

# A request that is under way may have made something that only its answer lets the cleanup find.
_GRACE_SECONDS = 1
# Windows delivers Ctrl-C only between waits.
_WAIT_SECONDS = 0.1


class _Job(NamedTuple):
    future: "Future[Execution | None]"
    stops: Stops


class Jobs:
    def __init__(self, session: pytest.Session, run: Run, count: int) -> None:
        self.ran_alone: Counter[str] = Counter()
        self._session = session
        self._run = run
        self._eligibility = Eligibility(session.config)
        self._threads = ThreadPoolExecutor(count, "klaus-job")
        self._jobs: dict[pytest.Item, _Job] = {}
        self._seen: set[pytest.Item] = set()
        self._next_to_start = 0
        self._failed_positions: list[int] = []
        session.config.pluginmanager.register(self._eligibility, "klaus-eligibility")

    def execute(self, item: FlowItem, position: int) -> Execution | None:
        """None if the flow is to run on the main thread instead."""
        is_rerun = item in self._seen
        self._seen.add(item)
        if cause := self._eligibility.cause_to_run_alone(item):
            if item not in self._jobs:
                self.ran_alone[cause] += not is_rerun
                return None
        elif not is_rerun:
            if item not in self._jobs:
                self._start(item, position, item.fixture_variables(item.funcargs))
            self._start_those_after(position)
        return self._result(item) if item in self._jobs else None

    def stop(self) -> int:
        """Ends the flows that ran ahead, cleanup included, and returns how many had started."""
        jobs, self._jobs = list(self._jobs.values()), {}
        started = [job for job in jobs if not job.future.cancel()]
        if started:
            self._wind_down(started)
        return sum(job.future.done() and job.future.result() is not None for job in started)

    def close(self) -> None:
        self._threads.shutdown()

    def _wind_down(self, jobs: list[_Job]) -> None:
        every = [self._run.stops, *(job.stops for job in jobs)]
        for stops in every:
            stops.steps.request(_GRACE_SECONDS)
        try:
            _wait_for([job.future for job in jobs])
        except KeyboardInterrupt:
            for stops in every:
                stops.steps.request()
                stops.cleanup.request()
            _wait_for([job.future for job in jobs])

    def _result(self, item: FlowItem) -> Execution | None:
        job = self._jobs[item]
        try:
            _wait_for([job.future])
        except KeyboardInterrupt as interruption:
            for other in self._jobs.values():
                other.future.cancel()
            self._wind_down([other for other in self._jobs.values() if not other.future.cancelled()])
            if job.future.cancelled() or (execution := job.future.result()) is None:
                raise
            execution.interruption = interruption.with_traceback(None)
        del self._jobs[item]
        return job.future.result()

    def _start_those_after(self, position: int) -> None:
        """As far as the first test that must have the process to itself."""
        items = self._session.items
        self._next_to_start = max(self._next_to_start, position + 1)
        while self._next_to_start < len(items):
            item = items[self._next_to_start]
            if not will_be_skipped(item):
                values = self._eligibility.values_ahead(item) if isinstance(item, FlowItem) else None
                if values is None or not isinstance(item, FlowItem) or not isinstance(values["klaus_vars"], Mapping):
                    return
                self._start(item, self._next_to_start, item.fixture_variables(values))
            self._next_to_start += 1

    def _start(self, item: FlowItem, position: int, fixtures: Fixtures) -> None:
        stops = Stops()
        self._jobs[item] = _Job(self._threads.submit(self._work, item, position, fixtures, stops), stops)

    def _work(self, item: FlowItem, position: int, fixtures: Fixtures, stops: Stops) -> Execution | None:
        """With -x or --maxfail, a flow does not start once it is clear that pytest will stop before it."""
        if sum(failed < position for failed in self._failed_positions) >= (
            self._session.config.option.maxfail or math.inf
        ):
            return None
        execution = self._run.execute(item.case, fixtures, stops)
        if execution.outcome.went_wrong and self._session.config.option.maxfail:
            self._failed_positions.append(position)
        return execution


def _wait_for(futures: "list[Future[Execution | None]]") -> None:
    while wait(futures, _WAIT_SECONDS).not_done:
        pass
