"""Keeps a step's subtest report from being counted as a test of its own.

Leans on pluggy's `HookImpl.function`, the names of some pytest plugins and xdist's failure count, as they count a
subtest as a test.
"""

from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import pytest

from pytest_klaus.plugin.registry import registered

MARK = "klaus_step"

# These plugins take any report for a whole test, and would count a failure twice or call a flow skipped.
# So do the classes of pytest-html, whose names are too common to go by.
_MISREADERS = {"Session", "LogXML", "LFPlugin", "StepwisePlugin"}


class StepReports:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_shielded = False

    @classmethod
    def install(cls, config: pytest.Config) -> None:
        registered(config, "step-reports", lambda: cls(config))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, object, object]:
        if hasattr(report, MARK):
            if not self._has_shielded:
                self._shield()
            if report.failed:
                uncount_failure(self._config.pluginmanager.get_plugin("dsession"))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Generator[None, Any, Any]:
        status = yield
        if not isinstance(report, pytest.SubtestReport) or not hasattr(report, MARK):
            return status
        return f"subtests {report.outcome}", "u", f"SUB{report.outcome.upper()}[{report.context.msg}]"

    def _shield(self) -> None:
        """pluggy cannot leave a plugin out of another's call, so their implementations are wrapped."""
        self._has_shielded = True
        is_quiet = self._config.get_verbosity("subtests") <= 0
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        for implementation in self._config.hook.pytest_runtest_logreport.get_hookimpls():
            plugin = implementation.plugin
            is_wrapper = implementation.wrapper or implementation.hookwrapper
            misreads = type(plugin).__name__ in _MISREADERS or type(plugin).__module__.startswith("pytest_html.")
            if not is_wrapper and (misreads or (plugin is terminal and is_quiet)):
                with suppress(AttributeError):
                    implementation.function = _without_steps(implementation.function)  # type: ignore[misc]


def uncount_failure(xdist: Any) -> None:
    """xdist is about to count a failed step towards --maxfail, and then its flow as well."""
    with suppress(AttributeError, TypeError):
        xdist.countfailures -= 1


def _without_steps(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *reports: None if reports and hasattr(reports[0], MARK) else function(*reports)
