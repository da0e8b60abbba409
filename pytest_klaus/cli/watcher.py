"""Looks on while `klaus run` has pytest run the flows."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.cli.output import print_text
from pytest_klaus.plugin.reporter import REPORTER, Reporter
from pytest_klaus.render.problems import SAID_ABOVE

if TYPE_CHECKING:
    from rich.text import Text


class Watcher:
    def __init__(self, *, shows_progress: bool) -> None:
        self.collection_errors: list[str] = []
        self.was_interrupted = False
        self._shows_progress = shows_progress
        self._stdout = sys.stdout
        self._stash = pytest.Stash()

    @property
    def reporter(self) -> Reporter | None:
        return self._stash.get(REPORTER, None)

    def unshown_lines(self, *, only_finished: bool = False) -> Iterator["Text"]:
        """A line for each flow that has not had one for its present outcome."""
        from pytest_klaus.render.run_view import flow_line

        return map(flow_line, self.reporter.take_news(only_finished=only_finished) if self.reporter else ())

    def pytest_configure(self, config: pytest.Config) -> None:
        self._stash = config.stash

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not report.longreprtext.startswith(SAID_ABOVE):
            self.collection_errors.append(report.longreprtext)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest and xdist raise subclasses of it to stop for reasons of their own.
        self.was_interrupted = excinfo.type is KeyboardInterrupt

    def pytest_runtest_logfinish(self) -> None:
        if self._shows_progress:
            with redirect_stdout(self._stdout):
                print_text(self.unshown_lines(only_finished=True))
