"""The pytest plugins behind `klaus run`."""

import sys
from collections.abc import Generator, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pytest

from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import dump_json, parse_json
from pytest_klaus.console.output import print_text
from pytest_klaus.plugin.collect.flow_test import flow_tests
from pytest_klaus.plugin.report.reporter import Reporter
from pytest_klaus.ui.run_request import RunReply, RunRequest, Selection

if TYPE_CHECKING:
    from rich.text import Text


class RunPlugin:
    """Prints each flow as it ends, and keeps collection errors."""

    def __init__(self, *, is_text: bool, shows_pytest: bool) -> None:
        self.collection_errors: list[str] = []
        self._shown = 0
        self._outcomes: set[object] = set()
        self._is_text = is_text
        self._shows_pytest = shows_pytest
        self._shows_progress = False
        self._stdout = sys.stdout
        self._config: pytest.Config | None = None

    @property
    def reporter(self) -> Reporter | None:
        return Reporter.if_any(self._config) if self._config else None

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
        self._config = config
        # With -v pytest shows its own progress, so ours waits until the end.
        self._shows_progress = self._is_text and not (self._shows_pytest and config.get_verbosity() >= 0)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Generator[None, tuple[str, str, object], tuple[str, str, object]]:
        """Drops pytest's dots, which a terminal would show in front of our lines."""
        category, letter, word = yield
        return category, "" if self._shows_progress else letter, word

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed and not hasattr(report, "klaus_is_repeat"):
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


class UiPlugin:
    """For a run that the UI started. It writes the reply that the UI reads."""

    def __init__(self, request: str) -> None:
        self._request = msgspec.convert(parse_json(request), RunRequest)
        self._reply = RunReply()
        self._failed: dict[str, str] = {}

    @property
    def only_collects(self) -> bool:
        return self._request.run_id is None

    @property
    def arguments(self) -> list[str]:
        """pytest reads these after `addopts`, so they override it."""
        purpose = "--collect-only" if self.only_collects else f"--klaus-run-id={self._request.run_id}"
        return [purpose, "--continue-on-collection-errors"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self.only_collects:
            # Opening a page must not replace the report of --junitxml with an empty one.
            config.option.xmlpath = None

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._request.flow is not None:
            items[:] = [item for item, test in flow_tests(items) if test.case.flow.name == self._request.flow]

    def pytest_exception_interact(self, node: pytest.Collector, report: pytest.CollectReport) -> None:
        if self.only_collects:
            self._failed[from_os(str(node.path))] = report.longreprtext

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        options, flows = session.config.option, dict[str, list[str]]()
        for item, test in flow_tests(session.items):
            flows.setdefault(from_os(str(item.path)), []).append(test.case.flow.name)
        self._reply.selection = Selection(
            root=str(session.config.rootpath),
            env=options.klaus_env and from_os(options.klaus_env),
            env_file=options.klaus_env_file and str(options.klaus_env_file),
            data_file=options.klaus_data and str(options.klaus_data),
            flows=flows,
            failed=self._failed,
        )

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if (reporter := Reporter.if_any(config)) and reporter.outcome:
            self._reply.status = reporter.outcome.run.status
        Path(self._request.reply_file).write_bytes(dump_json(self._reply))
