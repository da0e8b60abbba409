"""Which flows may run before their turn: those that pytest would neither skip nor set anything up for."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from pytest_klaus.plugin.collect.flow_test import FLOW_TEST


class Eligibility:
    """pytest does not tell a fixture's scope in advance, so it is learnt from the flows that have been set up."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._narrow_and_alive: dict[str, set[object]] = {}
        # By the conftests in force, since a fixture's name may mean another fixture under another conftest.
        self._session_values: dict[tuple[Path, ...], dict[str, Any]] = {}
        self._conftests = cache(_conftests)
        self._setup_hooks: dict[Path, str | None] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.scope != "session":
            self._narrow_and_alive.setdefault(fixturedef.argname, set()).add(fixturedef)

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._narrow_and_alive.get(fixturedef.argname, set()).discard(fixturedef)
        if fixturedef.scope == "session":
            self._session_values.clear()

    def cause_to_run_alone(self, item: pytest.Function) -> str | None:
        """Why the current flow cannot run beside others, or None. Asked once it is set up."""
        values = {name: value for name, value in item.funcargs.items() if name != "request"}
        narrow = [name for name in values if self._narrow_and_alive.get(name)]
        known = self._session_values.setdefault(self._conftests(item.path.parent), {})
        known.update((name, value) for name, value in values.items() if name not in narrow)
        return f"the fixture {narrow[0]}" if narrow else self._undecided(item)

    def values_ahead(self, item: pytest.Function) -> dict[str, Any] | None:
        """The fixture values of a later flow, if it can start now."""
        known = self._session_values.get(self._conftests(item.path.parent), {})
        is_known = all(name in known or name == "request" for name in item.fixturenames)
        is_ready = is_known and "request" not in item.stash[FLOW_TEST].requested
        return known if is_ready and not self._undecided(item) else None

    def _undecided(self, item: pytest.Item) -> str | None:
        if item.stash[FLOW_TEST].param:
            return "a fixture's parameter"
        if any(flow.called for case in item.stash[FLOW_TEST].case.with_needs() for flow in case.flow.with_inner):
            # What it calls, such as a database connection, may work only on the thread that made it.
            return "a call step"
        for name in ("xfail", "timeout"):
            if item.get_closest_marker(name):
                return f"the mark {name}"
        if any(isinstance(condition, str) for condition in _skip_conditions(item)):
            return "the mark skipif"
        if self._config.pluginmanager.has_plugin("timeout"):
            limits = self._config.getoption("timeout"), os.environ.get("PYTEST_TIMEOUT"), self._config.getini("timeout")
            if float(next((limit for limit in limits if limit not in (None, "")), 0)):
                return "the timeout of pytest-timeout"
        if item.path.parent not in self._setup_hooks:
            self._setup_hooks[item.path.parent] = self._own_setup_hook(item)
        return self._setup_hooks[item.path.parent]

    def _own_setup_hook(self, item: pytest.Item) -> str | None:
        """A project's own pytest_runtest_setup is where it skips tests."""
        installed = [plugin for plugin, _ in self._config.pluginmanager.list_plugin_distinfo()]
        packages = {"_pytest", *(_package(plugin) for plugin in installed)}
        for hook in item.ihook.pytest_runtest_setup.get_hookimpls():
            if _package(hook.function) not in packages:
                return f"the pytest_runtest_setup hook in {Path(hook.plugin_name).name}"
        return None


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", None) or thing.__name__).partition(".")[0]


def _conftests(folder: Path) -> tuple[Path, ...]:
    return tuple(parent for parent in (folder, *folder.parents) if os.path.exists(parent / "conftest.py"))


def _skip_conditions(item: pytest.Item) -> list[object]:
    marks = item.iter_markers("skipif")
    return [
        c for mark in marks for c in ([mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args or [True])
    ]


def will_be_skipped(item: pytest.Item) -> bool:
    conditions = _skip_conditions(item)
    return bool(item.get_closest_marker("skip")) or any(c for c in conditions if not isinstance(c, str))
