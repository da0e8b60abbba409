"""Ties the served apps to pytest: their shutdown, the debugger, and warnings for errors that no step showed."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

import pytest

from pytest_klaus.base.files import from_os
from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Executions
from pytest_klaus.masking.masker import Masker
from pytest_klaus.plugin import events
from pytest_klaus.plugin.collect.flow_test import flow_tests
from pytest_klaus.render.exchange import traceback_lines
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.mounts import Apps, AppServers
from pytest_klaus.transport.apps.recognition import NotAnApp

if TYPE_CHECKING:
    from pytest_klaus.transport.loop import Loop

_EXPECTED = (
    "the fixture klaus_app must give a WSGI app (environ, start_response), an ASGI app (scope, receive, send),"
    " or a dict of base URLs to such apps"
)


class Hosting:
    def __init__(
        self, config: pytest.Config, folder: Path, engine: Engine, tell: Callable[[events.Event], None]
    ) -> None:
        self._masker = Masker(engine.secrets)
        self._tell = tell
        self._monitor = Monitor(folder, self._app_raised)
        self._servers = AppServers(self._monitor, engine.loop)
        self._config = config
        # By base URL: whether the app there got a request.
        self._was_asked: dict[str, bool] = {}
        self._server_hosts: set[str] = set()
        # The environments that the flows would use without --klaus-env.
        self._default_environments: set[str | None] = set()
        self._is_finishing = False
        # Only for --pdb: their frames hold real values.
        self._errors: list[tuple[datetime, BaseException]] | None = [] if config.getoption("usepdb", False) else None
        self._exit: BaseException | None = None
        config.pluginmanager.register(self, "klaus-app-hosting")

    def serve(self, value: object, loop: "Loop | None") -> Apps | None:
        try:
            return self._servers.apps(value, loop)
        except NotAnApp as error:
            words = str(error)
        pytest.fail(f"{_EXPECTED}, but it gave {words}", pytrace=False)

    def release(self, apps: Apps | None, keep: list[object]) -> None:
        """Shuts down the apps that no fixture gives any more. If that goes wrong, the teardown fails."""
        for mount in apps.mounts if apps else ():
            self._was_asked[mount.base_url] = mount.was_asked or self._was_asked.get(mount.base_url, False)
        self._server_hosts.update(apps.server_hosts if apps else ())
        failures = self._servers.close(keep)
        if text := "\n\n".join(self._worded(f"the app {failure.what}", failure.tracebacks) for failure in failures):
            # Once the session is ending, pytest has no test to blame, and would crash.
            if not self._is_finishing:
                pytest.fail(text, pytrace=False)
            self._tell(events.Remark(text, is_warning=True))

    def close(self, left: list[Apps]) -> None:
        """The warnings wait until now, when every secret is known."""
        for apps in left:
            self.release(apps, keep=[])
        may_be_a_mistake = bool(self._server_hosts) and not self._was_server_chosen()
        for base_url, was_asked in self._was_asked.items():
            if was_asked or may_be_a_mistake:
                self._tell(events.AppUsed(base_url, was_asked))
        for message, tracebacks in self._monitor.warnings:
            self._tell(events.Remark(self._worded(message, tracebacks), is_warning=True))

    def take_exit(self) -> BaseException | None:
        """The exception from quitting the debugger inside the app. The app catches it, so the caller must raise it."""
        raised, self._exit = self._exit, None
        return raised

    def traceback_of(self, result: Executions) -> TracebackType | None:
        """For --pdb: the traceback of what the app raised in the first step that went wrong."""
        steps = (step for execution in (*result.needed, result.own) for step in execution.steps)
        step = next((step for step in steps if step.evidence and step.evidence.record.traceback), None)
        since = (error for moment, error in self._errors or () if step and moment >= step.started_at)
        return next((error.__traceback__ for error in since), None)

    def pytest_enter_pdb(self) -> None:
        self._monitor.pause()

    def pytest_leave_pdb(self) -> None:
        self._monitor.resume()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._is_finishing = True
        cases = (test.case for _, test in flow_tests(session.items))
        self._default_environments = {case.flow.written.env or case.config.run.env for case in cases}

    def _was_server_chosen(self) -> bool:
        """Whether the command line chose another environment than the usual one, or a host that the flows used.

        An option in `addopts` does not count: it is as easily forgotten as a value in a file.
        """
        options, typed = self._config.option, " ".join(map(str, self._config.invocation_params.args))
        if "--klaus-env" in typed and from_os(options.klaus_env or "") not in self._default_environments:
            return True
        values = (value.lower() for name, value in options.klaus_var if f"{name}={value}" in from_os(typed))
        return any(host in value for value in values for host in self._server_hosts)

    def _app_raised(self, error: BaseException) -> None:
        if isinstance(error, pytest.exit.Exception):
            self._exit = error
            self._monitor.resume()
        elif self._errors is not None:
            self._errors.append((datetime.now(UTC), error))

    def _worded(self, words: str, tracebacks: list[str]) -> str:
        masked = self._masker.text("\n\n".join(tracebacks))
        return "\n".join([words, *(f"  {line}" for line in traceback_lines(masked))])
