"""The fixture klaus_app. Each of its values is served until pytest is about to tear it down."""

from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.base.files import shown_path, upward
from pytest_klaus.plugin.compat.async_fixtures import AsyncFixtures
from pytest_klaus.plugin.registry import registered

if TYPE_CHECKING:
    from pytest_klaus.plugin.run.app_hosting import Hosting
    from pytest_klaus.transport.apps.mounts import Apps
    from pytest_klaus.transport.loop import BorrowedLoop

NAME = "klaus_app"


@dataclass(eq=False, repr=False)
class _FixtureValue:
    value: object
    # That of the async fixtures behind it.
    loop: "BorrowedLoop | None" = None
    # Set when a flow first uses this value.
    apps: "Apps | None" = None


class AppFixtures:
    """Nothing more is imported until a flow is given an app."""

    def __init__(self, config: pytest.Config) -> None:
        # Set by the session that runs flows.
        self.make_hosting: Callable[[], Hosting]
        self.hosting: Hosting | None = None
        self.folders_without_parameters: set[Path] = set()
        self.loops = registered(config, "async-fixtures", lambda: AsyncFixtures(config, NAME))
        self._config = config
        self._alive: list[_FixtureValue] = []

    @classmethod
    def of(cls, config: pytest.Config) -> "AppFixtures":
        return registered(config, "app-fixtures", lambda: cls(config))

    def apps(self, value: object) -> "Apps | None":
        """The apps that a value of the fixture gives. Fails the test if it is not an app."""
        __tracebackhide__ = True
        if _is_no_app(value):
            return None
        # A narrower fixture may pass on the value of the one that it overrides.
        known = next((known for known in reversed(self._alive) if known.value is value), None)
        if known is None:
            self._alive.append(known := _FixtureValue(value))
        if known.apps is None:
            self.hosting = self.hosting or self.make_hosting()
            known.loop = self.loops.loop_of(NAME)
            known.apps = self.hosting.serve(value, known.loop)
        if known.loop and known.loop.waits_for_this_thread:
            remedy = "write await asyncio.to_thread(klaus.run, ...)"
            pytest.fail(f"klaus.run would block the event loop that the app runs on; {remedy}", pytrace=False)
        return known.apps

    @property
    def is_overridden(self) -> bool:
        """Whether a conftest or a plugin overrides our klaus_app. pytest has no public way to ask that."""
        return sum(NAME in getattr(plugin, "__dict__", ()) for plugin in self._config.pluginmanager.get_plugins()) > 1

    def may_have_parameters(self, folder: Path) -> bool:
        if folder not in self.folders_without_parameters:
            if self.is_overridden:
                return True
            self.folders_without_parameters.add(folder)
        return False

    def close(self) -> None:
        """Called after pytest has torn down its fixtures."""
        if self.hosting:
            self.hosting.close([known.apps for known in self._alive if known.apps])

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        __tracebackhide__ = True
        value = yield
        if fixturedef.argname == NAME and not _is_no_app(value):
            self._alive.append(known := _FixtureValue(value))
            # Finalizers run in reverse, so the app shuts down while what its fixture has set up is still there.
            request.addfinalizer(partial(self._release, known))
        return value

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """With no configuration file, pytest loads no conftest.py above its rootdir, often the working folder."""
        config = self._config
        if self.hosting or config.inipath or not terminalreporter.stats.get("failed"):
            return
        loaded = {getattr(plugin, "__file__", None) for plugin in config.pluginmanager.get_plugins()}
        for path in (folder / "conftest.py" for folder in upward(config.rootpath)[1:]):
            if str(path) not in loaded and _defines_the_fixture(path):
                terminalreporter.write_line(
                    f"klaus: pytest did not load {shown_path(path, config.invocation_params.dir)}, which has {NAME};"
                    " run pytest from that folder, or put an empty pytest.ini there"
                )
                return

    def _release(self, known: _FixtureValue) -> None:
        __tracebackhide__ = True
        self._alive.remove(known)
        if self.hosting:
            with known.loop.running() if known.loop else nullcontext():
                self.hosting.release(known.apps, keep=[other.value for other in self._alive])


def _defines_the_fixture(conftest: Path) -> bool:
    try:
        return f"def {NAME}(".encode() in conftest.read_bytes()
    except OSError:
        return False


def _is_no_app(value: object) -> bool:
    return type(value) is dict and not value
