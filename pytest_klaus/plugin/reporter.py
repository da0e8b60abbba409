"""The controller's side of a run: the reporter hook, history, the summary and --klaus-junit.

An xdist controller makes one before it knows of any flow, so its imports wait until they are needed.
"""

import sys
import threading
import time
import traceback
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.plugin.step_reports import StepReports

if TYPE_CHECKING:
    from pytest_klaus.outcomes import FlowOutcome, RunOutcome
    from pytest_klaus.records import StepRecord

REPORTER = pytest.StashKey["Reporter"]()


def _in_order(placed: Iterable[tuple[int, "FlowOutcome"]]) -> list["FlowOutcome"]:
    """By position. The flows that one test needs share a position, and stay in the order they ran."""
    return [flow for _, flow in sorted(placed, key=lambda pair: pair[0])]


class Reporter:
    def __init__(self, config: pytest.Config, run_id: str) -> None:
        from pytest_klaus.history.store import FOLDER

        # What went wrong outside the flows and must not leave the run green.
        self.troubles: dict[str, str] = {}
        self.notes: list[str] = []
        self._config = config
        self._run_id = run_id
        self._started_at = datetime.now(UTC)
        self._started = time.perf_counter()
        self._root = config.invocation_params.dir / FOLDER
        self._lock = threading.Lock()
        self._flows: dict[str, tuple[int, FlowOutcome]] = {}
        self._news: dict[str, tuple[int, FlowOutcome]] = {}
        self._statuses_written: set[str] = set()
        self._history_warning = ""

    @classmethod
    def of(cls, config: pytest.Config, run_id: str) -> "Reporter":
        if REPORTER not in config.stash:
            config.stash[REPORTER] = cls(config, run_id)
            config.pluginmanager.register(config.stash[REPORTER], "klaus-reporter")
            StepReports.install(config)
        return config.stash[REPORTER]

    def step_ended(self, record: "StepRecord", *, keep: bool) -> None:
        from pytest_klaus.values import for_python

        hook = self._config.hook.pytest_klaus_step
        with self._lock:
            if keep and not self._config.option.klaus_no_history:
                self._write(record)
            try:
                if hook.get_hookimpls():
                    hook(record=for_python(record))
            except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
                frames = "".join(traceback.format_tb(error.__traceback__)[-1:])
                self.troubles.setdefault("hook", f"a pytest_klaus_step hook raised {error!r}\n{frames.rstrip()}")

    def flow_ended(self, outcome: "FlowOutcome", *, position: int) -> None:
        """A flow's later outcome replaces its earlier one, unless it ran for another flow and was then skipped."""
        with self._lock:
            position, earlier = self._flows.get(outcome.key, (position, outcome))
            if outcome.steps or outcome.status != "skipped" or not earlier.steps:
                self._flows[outcome.key] = self._news[outcome.key] = position, outcome

    def take_news(self, *, only_finished: bool) -> list["FlowOutcome"]:
        """The outcomes that no earlier call has given, in collection order."""
        with self._lock:
            news = [flow for flow in _in_order(self._news.values()) if not (only_finished and flow.is_pending)]
            for flow in news:
                del self._news[flow.key]
            return news

    def flows(self) -> list["FlowOutcome"]:
        with self._lock:
            return _in_order(self._flows.values())

    def outcome(self) -> "RunOutcome":
        from pytest_klaus.outcomes import RunOutcome
        from pytest_klaus.records import timestamp

        took = round((time.perf_counter() - self._started) * 1000, 2)
        return RunOutcome(self._run_id, timestamp(self._started_at), took, self.flows())

    def summary_lines(self) -> list[str]:
        from pytest_klaus.render.summary import totals_line
        from pytest_klaus.render.text import printable

        errors = " --errors" if "error" in self._statuses_written else ""
        command = f"; see klaus history show {self._run_id}{errors}" if self._statuses_written else ""
        return [totals_line(self.outcome()) + command, *map(printable, self.notes)]

    def write_report(self, report_format: str, path: Path) -> None:
        from pytest_klaus.render.reports import REPORTS

        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(REPORTS[report_format](self.outcome()))
        except OSError as error:
            self.troubles[str(path)] = f"cannot write the report {path}: {error.strerror}"

    def _write(self, record: "StepRecord") -> None:
        from pytest_klaus.history.writer import write_record

        try:
            write_record(self._root, record)
            self._statuses_written.add(record.status)
        except OSError as error:
            self._history_warning = f"cannot write history in {self._root}: {error.strerror}"

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.klaus_junit and not self._config.option.collectonly:
            self.write_report("junit", self._config.invocation_params.dir / self._config.option.klaus_junit)
        if self.troubles and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._flows and not self._config.option.klaus_run_command:
            gap = "\n" if terminalreporter.stats.get("failed") else ""
            terminalreporter.write_line(gap + "\n".join(f"klaus: {line}" for line in self.summary_lines()))

    def pytest_unconfigure(self) -> None:
        # Not a Python warning, which -W error would turn into a failure.
        if self._history_warning:
            print(f"klaus: warning: {self._history_warning}", file=sys.stderr)
        for trouble in self.troubles.values():
            from pytest_klaus.render.text import printable_lines

            print(f"klaus: error: {printable_lines(trouble)}", file=sys.stderr)
