"""What every pytest run loads. The rest of the package is imported only once a flow is seen."""

import os
from collections.abc import Generator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_klaus.api import Klaus
from pytest_klaus.base import garbage
from pytest_klaus.plugin import hookspecs, options
from pytest_klaus.plugin.compat.imports import skip_assertion_rewriting

_RUN_ID = pytest.StashKey[str]()
_COLLECTORS = pytest.StashKey[dict[Path, pytest.Collector | None]]()


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser
) -> Generator[None, object, object]:
    try:
        result = yield
    except Exception:
        if options.features_used(early_config.known_args_namespace):
            from pytest_klaus.plugin.feature import Features

            with suppress(pytest.UsageError):
                features = Features(early_config.known_args_namespace, early_config.invocation_params.dir)
                features.never_ran("pytest could not load a conftest.py")
        raise
    options.add_short_option(parser)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main() -> Generator[None, object, object]:
    try:
        return (yield)
    finally:
        # No earlier hook comes after the collections that pytest makes as it ends.
        garbage.unfreeze()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "klaus: a YAML API flow")
    if config.option.klaus_env and config.option.klaus_env_file:
        typed = options.typed_names(config)
        if ("--klaus-env" in typed) == ("--klaus-env-file" in typed):
            raise pytest.UsageError("--klaus-env and --klaus-env-file cannot be used together")
        # The command line overrides `addopts`.
        setattr(config.option, "klaus_env_file" if "--klaus-env" in typed else "klaus_env", None)
    if is_asked := bool(
        config.option.klaus_run_command or options.features_used(config.option) or options.typed_gates(config)
    ):
        skip_assertion_rewriting(config)
        from pytest_klaus.plugin.feature import Features

        for feature in Features.of(config):
            feature.configure(config)
    if hasattr(config, "workerinput"):
        from pytest_klaus.plugin.report import workers

        config.stash[_RUN_ID] = workers.join(config) or run_id(config)
    elif is_asked:
        from pytest_klaus.plugin.report.reporter import Reporter

        # Even if no flow is found, a report of an earlier run must not be left standing.
        Reporter.of(config, run_id(config))
    if config.option.klaus_run_command:
        from pytest_klaus.plugin.run_command import RunCommand

        config.pluginmanager.register(RunCommand.of(config), "klaus-run-command")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    from pytest_klaus.plugin.report import workers

    workers.connect_worker(node, run_id(node.config))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    # pytest offers a folder's files again for each argument that names one of them.
    known = parent.stash.setdefault(_COLLECTORS, {})
    if file_path not in known:
        known[file_path] = _collector(file_path, parent)
    return known[file_path]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """pytest passes over a link that leads nowhere. One that is named as a flow must be an error."""
    report = yield
    if isinstance(collector, pytest.Directory) and report.passed:
        for path in sorted(collector.path.glob("*.flow.y*ml")):
            if os.path.exists(path) or collector.ihook.pytest_ignore_collect(
                collection_path=path, config=collector.config
            ):
                continue
            from pytest_klaus.flow.discovery import is_named_as_flow

            if is_named_as_flow(path.name) and (flow_file := pytest_collect_file(path, collector)):
                report.result.append(flow_file)
    return report


def _collector(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    from pytest_klaus.flow.discovery import judge_file

    is_argument = parent.session.isinitpath(path)
    if not (is_argument and parent.config.option.klaus_run_command):
        is_flow, near_miss, _ = judge_file(path, is_argument=is_argument)
        if near_miss:
            from pytest_klaus.plugin.collect import near_misses

            near_misses.note(parent.session, path, near_miss)
        if not is_flow:
            return None
    skip_assertion_rewriting(parent.config)
    with garbage.collector_paused():
        from pytest_klaus.plugin.items import FlowFile
        from pytest_klaus.plugin.run.session import FlowSession

    return FlowFile.from_parent(parent, path=path, flow_session=FlowSession.of(parent.session, run_id(parent.config)))


def pytest_collection_finish(session: pytest.Session) -> None:
    """A Python test may have the app, or an async fixture, set up before it runs its first flow."""
    ours = {"klaus_app", "klaus", "klaus_session"}
    if not all(ours.isdisjoint(getattr(item, "fixturenames", ())) for item in session.items):
        from pytest_klaus.plugin.run.apps import AppFixtures

        AppFixtures.of(session.config)


def pytest_exception_interact(node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
    """When a folder's conftest.py cannot be imported, its flows are left out."""
    if isinstance(node, pytest.Directory) and call.excinfo:
        from pytest_klaus.flow.discovery import search

        if search(node.path).flows:
            from pytest_klaus.plugin.run.session import FlowSession

            error = call.excinfo.value.__cause__ or call.excinfo.value
            why = f"pytest cannot collect this folder: {type(error).__name__}: {error}"
            FlowSession.of(node.session, run_id(node.config)).loading.could_not_load(node.path, why)


def run_id(config: pytest.Config) -> str:
    if _RUN_ID not in config.stash:
        from pytest_klaus.model.run_ids import run_id_for

        config.stash[_RUN_ID] = run_id_for(config.option.klaus_run_id or os.environ.get("KLAUS_RUN_ID"))
    return config.stash[_RUN_ID]


@pytest.fixture(scope="session")
def klaus_run_id(pytestconfig: pytest.Config) -> str:
    """The runId of this run's history lines; the same on every xdist worker."""
    return run_id(pytestconfig)


@pytest.fixture(scope="session")
def klaus_vars() -> Mapping[str, Any]:
    """Variables for flows. Override it in a conftest, at any scope."""
    return {}


@pytest.fixture(scope="session")
def klaus_app() -> Any:
    """A WSGI or ASGI app that flows call in this process, or a dict of base URLs to apps. Override it, at any scope."""
    return {}


@pytest.fixture
def klaus(request: pytest.FixtureRequest) -> Klaus:
    """Runs flows from a test: klaus.run("flows/order.yaml", sku="assam")."""
    return _klaus(request)


@pytest.fixture(scope="session")
def klaus_session(request: pytest.FixtureRequest) -> Klaus:
    """As the fixture klaus, for session-scoped fixtures."""
    return _klaus(request)


def _klaus(request: pytest.FixtureRequest) -> Klaus:
    skip_assertion_rewriting(request.config)
    from functools import partial

    from pytest_klaus.plugin.run.python_tests import PythonTests

    return Klaus(partial(PythonTests.of(request.session, run_id(request.config)).run, request))
