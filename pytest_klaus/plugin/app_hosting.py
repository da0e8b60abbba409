"""Ties the served apps to pytest: their shutdown, the debugger, and warnings for errors that no step showed."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType

import pytest

from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Executions
from pytest_klaus.engine.masking import learn_header, mask_text
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.plugin import events
from pytest_klaus.render.exchange import traceback_lines
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.apps.mounts import Apps, AppServers
from pytest_klaus.transport.apps.recognition import NotAnApp

_EXPECTED = (
    "the fixture klaus_app must give a WSGI app (environ, start_response), an ASGI app (scope, receive, send),"
    " or a dict of base URLs to such apps"
)


class Hosting:
    def __init__(
        self, config: pytest.Config, folder: Path, engine: Engine, tell: Callable[[events.Event], None]
    ) -> None:
        self._secrets = engine.secrets
        self._tell = tell
        self._monitor = Monitor(folder, self._app_raised)
        self._servers = AppServers(self._monitor, engine.loop)
        self._told: set[tuple[str, bool]] = set()
        self._is_finishing = False
        # Only for --pdb: their frames hold real values.
        self._errors: list[tuple[datetime, BaseException]] | None = [] if config.getoption("usepdb", False) else None
        self._exit: BaseException | None = None
        config.pluginmanager.register(self, "klaus-app-hosting")

    def serve(self, value: object) -> Apps | None:
        try:
            return self._servers.apps(value)
        except NotAnApp as error:
            words = str(error)
        pytest.fail(f"{_EXPECTED}, but it gave {words}", pytrace=False)

    def release(self, apps: Apps | None, keep: list[object]) -> None:
        """Shuts down the apps that no fixture gives any more. If that goes wrong, the teardown fails."""
        for mount in apps.mounts if apps else ():
            if (use := (mount.base_url, mount.was_asked)) not in self._told:
                self._told.add(use)
                self._tell(events.AppUsed(*use))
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
        credentials = Secrets()
        for value in self._monitor.credentials:
            learn_header(value, credentials)
        for message, tracebacks in self._monitor.warnings:
            self._tell(events.Remark(self._worded(message, tracebacks, credentials), is_warning=True))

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
    def pytest_sessionfinish(self) -> None:
        self._is_finishing = True

    def _app_raised(self, error: BaseException) -> None:
        if isinstance(error, pytest.exit.Exception):
            self._exit = error
            self._monitor.resume()
        elif self._errors is not None:
            self._errors.append((datetime.now(UTC), error))

    def _worded(self, words: str, tracebacks: list[str], *more_secrets: Secrets) -> str:
        masked = mask_text("\n\n".join(tracebacks), self._secrets, *more_secrets)
        return "\n".join([words, *(f"  {line}" for line in traceback_lines(masked))])
