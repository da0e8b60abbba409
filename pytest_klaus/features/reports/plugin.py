"""Writes the reports of a run."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_klaus.features.reports.step_reports import junit_report, tap_report
from pytest_klaus.history.store import FOLDER
from pytest_klaus.model.outcomes import RunOutcome, never_ran
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.summary import replay_line

if TYPE_CHECKING:
    from pytest_klaus.history.spool import Spool
    from pytest_klaus.masking.secrets import Secrets

Reports = Sequence[tuple[str, Path]]


class ReportWriter:
    def __init__(self, reports: Reports, folder: Path, credentials: "Secrets | None" = None) -> None:
        self._reports = reports
        self._credentials = credentials
        self._folder = folder
        self._formats = {name for name, _ in reports}
        self._steps: Spool | None = None
        if "html" in self._formats:
            from pytest_klaus.history import spool

            self._steps = spool.Spool()

    def step_ended(self, record: StepRecord) -> None:
        if self._steps:
            self._steps.add(record)

    def write_files(self, outcome: RunOutcome) -> list[str]:
        """Returns a message for each that could not be written."""
        contents = {"junit": junit_report, "tap": tap_report, "html": self._page}
        failures = []
        for name, path in ((name, path) for name, path in self._reports if name in contents):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents[name](outcome))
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

        lines = github.annotations(outcome, self._folder, Path(os.environ.get("GITHUB_WORKSPACE") or self._folder))
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            try:
                with open(summary, "ab") as file:
                    file.write(github.job_summary(outcome, github.MAX_SUMMARY_BYTES - file.tell()))
            except OSError as error:
                lines.append(github.command("warning", f"cannot write the job summary: {error.strerror}"))
        return lines

    def _page(self, outcome: RunOutcome) -> bytes:
        from pytest_klaus.history.reader import Reader
        from pytest_klaus.masking.masker import Masker
        from pytest_klaus.ui.export import run_page

        assert self._steps is not None
        note = replay_line(outcome.replay) if outcome.replay else ""
        with self._steps.stored_run(outcome.run, Masker(self._credentials)) as stored:
            return "".join(run_page(Reader(self._folder / FOLDER), stored, stored.flows, note)).encode()


def replace_reports(reports: Reports, messages: list[str]) -> list[str]:
    """Replaces older reports with the error of a command that ended before pytest could start."""
    outcome, writer = never_ran(messages), ReportWriter(reports, Path.cwd())
    failures = writer.write_files(outcome)
    for annotation in writer.close(outcome):
        print(annotation, file=sys.stderr)
    return failures
