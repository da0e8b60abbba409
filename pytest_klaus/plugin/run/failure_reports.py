"""Failure texts in the form that pytest's reports take, and masking what pytest adds: tracebacks, output, warnings."""

import linecache
import warnings
from typing import Any

import pytest

from pytest_klaus.masking.masker import Masker


class FlowFailed(AssertionError):
    """Its text is the flow's headline."""


def representation(excinfo: pytest.ExceptionInfo[BaseException], text: str, headline: str) -> Any:
    """Not a plain string, which pytest would print once more in its short summary on a CI machine."""
    shown = pytest.ExceptionInfo.from_exception(FlowFailed(text).with_traceback(excinfo.tb))
    found = shown.getrepr(style="value", chain=False)
    if found.reprcrash:
        found.reprcrash.message = headline
    return found


def headline_of(report: pytest.TestReport) -> str:
    return str(getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longreprtext))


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
