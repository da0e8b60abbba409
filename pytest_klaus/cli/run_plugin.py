"""The pytest plugin behind `klaus run`: prints each flow as it ends, and keeps collection errors."""

import sys
from collections.abc import Generator, Iterator
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.console.output import print_text
from pytest_klaus.plugin.report.reporter import REPORTER, Reporter
from pytest_klaus.render.problems import SAID_ABOVE

if TYPE_CHECKING:
    from rich.text import Text


class RunPlugin:
    def __init__(self, *, is_text: bool, shows_pytest: bool) -> None:
        self.collection_errors: list[str] = []
        self._shown = 0
        self._outcomes: set[object] = set()
        self._is_text = is_text
        self._shows_pytest = shows_pytest
        self._shows_progress = False
        self._stdout = sys.stdout
        self._stash = pytest.Stash()

    @property
    def reporter(self) -> Reporter | None:
        return self._stash.get(REPORTER, None)

    def unshown_lines(self) -> Iterator["Text"]:
        """A line per flow that ended since the last call. One that ran for `needs` and is also a test gets one."""
        from pytest_klaus.cli.run_view import flow_line

        for flow in self.reporter.flows_so_far[self._shown :] if self.reporter else ():
            self._shown += 1
            record = flow.record
            outcome = record.worker, record.execution, record.verdict
            if outcome not in self._outcomes and record.status != "incomplete":
                self._outcomes.add(outcome)
                yield flow_line(flow)

    def pytest_configure(self, config: pytest.Config) -> None:
        self._stash = config.stash
        # With -v pytest shows its own progress, so ours waits until the end.
        self._shows_progress = self._is_text and not (self._shows_pytest and config.get_verbosity() >= 0)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Generator[None, tuple[str, str, object], tuple[str, str, object]]:
        """Drops pytest's dots, which a terminal would show in front of our lines."""
        category, letter, word = yield
        return category, "" if self._shows_progress else letter, word

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not report.longreprtext.startswith(SAID_ABOVE):
            self.collection_errors.append(report.longreprtext)

    def print_steps(self) -> None:
        """Prints the steps for --show: to stderr if stdout is JSON."""
        if self.reporter:
            self.reporter.print_steps(partial(print, file=self._stdout if self._is_text else sys.stderr))

    def pytest_runtest_logfinish(self) -> None:
        self.print_steps()
        if self._shows_progress:
            with redirect_stdout(self._stdout):
                print_text(self.unshown_lines())
