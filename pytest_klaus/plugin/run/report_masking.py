"""Masks what pytest reports beside a flow's steps: a traceback, output, a log or a warning may hold a secret."""

import linecache
import warnings

import pytest

from pytest_klaus.masking.masker import Masker
from pytest_klaus.plugin.run.failure_reports import headline_of, representation


def mask_output(report: pytest.TestReport, masker: Masker) -> None:
    report.sections = [(title, masker.text(content)) for title, content in report.sections]


def mask_failure(report: pytest.TestReport, call: pytest.CallInfo[None], masker: Masker) -> None:
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], masker.text(report.longrepr[2]))
    elif report.longrepr:
        texts = str(report.longrepr), headline_of(report)
        if (masked := tuple(map(masker.shortened_text, texts))) != texts:
            crash = getattr(report.longrepr, "reprcrash", None)
            report.longrepr = shown = representation(call.excinfo, *masked) if call.excinfo else masked[0]
            if crash and not isinstance(shown, str):
                shown.reprcrash.path, shown.reprcrash.lineno = crash.path, crash.lineno


def mask_warning(warning: warnings.WarningMessage, masker: Masker) -> None:
    """pytest prints a warning with the line of code that gave it."""
    texts = str(warning.message), warning.line or linecache.getline(warning.filename, warning.lineno)
    if (masked := tuple(map(masker.shortened_text, texts))) != texts:
        warning.message, warning.line = masked
