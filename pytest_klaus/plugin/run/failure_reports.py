"""Failure texts in the form that pytest's reports take."""

from typing import Any

import pytest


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
