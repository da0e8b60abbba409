"""Masks what pytest reports of a flow's fixtures: a traceback, output or a log may hold the flows' secrets."""

import pytest

from pytest_klaus.engine.masking import mask_pieces, mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.plugin.failure_reports import headline_of, representation


def mask_output(report: pytest.TestReport, secrets: Secrets) -> None:
    report.sections = [(title, mask_text(content, secrets)) for title, content in report.sections]


def mask_failure(report: pytest.TestReport, call: pytest.CallInfo[None], secrets: Secrets) -> None:
    if isinstance(report.longrepr, tuple):
        report.longrepr = (*report.longrepr[:2], mask_text(report.longrepr[2], secrets))
    elif report.longrepr:
        texts = str(report.longrepr), headline_of(report)
        if (masked := tuple(mask_pieces(text, secrets) for text in texts)) != texts:
            crash = getattr(report.longrepr, "reprcrash", None)
            report.longrepr = shown = representation(call.excinfo, *masked) if call.excinfo else masked[0]
            if crash and not isinstance(shown, str):
                shown.reprcrash.path, shown.reprcrash.lineno = crash.path, crash.lineno
