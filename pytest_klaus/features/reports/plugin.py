"""Writes the reports of a run."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.base.errors import UsageError
from pytest_klaus.base.files import is_replaceable, replacing
from pytest_klaus.features.reports.step_reports import junit_report, tap_report
from pytest_klaus.flow.report_formats import chosen_reports, refuse_other_file
from pytest_klaus.history.store import FOLDER
from pytest_klaus.model.outcomes import RunOutcome, never_ran
from pytest_klaus.model.records import StepRecord
from pytest_klaus.plugin.feature import Feature
from pytest_klaus.render.text import printable

if TYPE_CHECKING:
    from pytest_klaus.history.spool import Spool
    from pytest_klaus.plugin.live_run import LiveRun


class ReportsFeature(Feature):
    # A report of an earlier run must not be left standing, or CI would show a stale green one.
    ends_every_run = True

    def __init__(self, options: Namespace, folder: Path) -> None:
        super().__init__(options, folder)
        self._reports = _asked_reports(options, folder)
        self._formats = {name for name, _ in self._reports}
        self._steps: Spool | None = None
        if "html" in self._formats:
            from pytest_klaus.history import spool

            self._steps = spool.Spool()

    def begin(self) -> None:
        """A process that is killed writes no report, so the earlier one has to go now."""
        unended = never_ran(["the run has not ended: it is still running, or it was killed"])
        self._write([(name, path) for name, path in self._reports if is_replaceable(path)], unended, None)

    def step_ended(self, record: StepRecord, run: "LiveRun") -> None:
        if self._steps:
            self._steps.add(record)

    def publish(self, outcome: RunOutcome, run: "LiveRun | None") -> list[str]:
        return self._write(self._reports, outcome, run)

    def _write(self, reports: list[tuple[str, Path]], outcome: RunOutcome, run: "LiveRun | None") -> list[str]:
        contents: dict[str, Callable[[RunOutcome], bytes]]
        contents = {"junit": junit_report, "tap": tap_report, "html": partial(self._page, run)}
        failures = []
        for name, path in ((name, path) for name, path in reports if name in contents):
            try:
                with replacing(path) as file:
                    file.write(contents[name](outcome))
                if name == "html" and self._steps and self._steps.write_error:
                    raise self._steps.write_error
            except OSError as error:
                failures.append(f"cannot write the report {path}: {error.strerror}")
        return failures

    def close(self, outcome: RunOutcome) -> list[str]:
        """Appends GitHub's step summary, which must not be written twice, and returns the annotations to print."""
        if self._steps:
            self._steps.close()
        if "github" not in self._formats:
            return []
        from pytest_klaus.features.reports import github

        lines = github.annotations(outcome, self.folder, Path(os.environ.get("GITHUB_WORKSPACE") or self.folder))
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            try:
                with open(summary, "ab") as file:
                    file.write(github.job_summary(outcome, github.MAX_SUMMARY_BYTES - file.tell()))
            except OSError as error:
                lines.append(github.command("warning", f"cannot write the job summary: {error.strerror}"))
        return lines

    def _page(self, run: "LiveRun | None", outcome: RunOutcome) -> bytes:
        from pytest_klaus.history.reader import Reader
        from pytest_klaus.masking.masker import Masker
        from pytest_klaus.ui.export import run_page

        assert self._steps is not None
        note = "; ".join(outcome.banners.values())
        with self._steps.stored_run(outcome.run, Masker(run.credentials if run else None)) as stored:
            return "".join(run_page(Reader(self.folder / FOLDER), stored, stored.flows, note)).encode()

    def never_ran(self, messages: list[str]) -> None:
        outcome = never_ran(messages)
        failures = [f"klaus: {printable(failure)}" for failure in self.publish(outcome, None)]
        for line in (*failures, *self.close(outcome)):
            print(line, file=sys.stderr)


def _asked_reports(options: Namespace, folder: Path) -> list[tuple[str, Path]]:
    """The format and the path of each."""
    reports = [("junit", folder / options.klaus_junit)] if options.klaus_junit else []
    try:
        for _, path in reports:
            refuse_other_file(path, "--klaus-junit")
        reports += chosen_reports(options.klaus_report, options.klaus_report_file, folder, "--klaus-report").items()
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    return reports + [
        (name, Path(path)) for name, _, path in (text.partition("=") for text in options.klaus_run_report)
    ]


def replace_reports(reports: list[str], messages: list[str]) -> None:
    """For a `klaus run` that ends before pytest has started. Each report is FORMAT=PATH."""
    options = Namespace(klaus_junit=None, klaus_report=[], klaus_report_file=[], klaus_run_report=reports)
    ReportsFeature(options, Path.cwd()).never_ran(messages)


plugin = ReportsFeature
