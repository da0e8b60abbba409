"""The pytest plugin for a `klaus run` that the UI started. It writes the reply that the UI reads."""

from pathlib import Path

import msgspec
import pytest

from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import dump_json, parse_json
from pytest_klaus.plugin.collect.flow_test import flow_tests
from pytest_klaus.plugin.report.reporter import REPORTER
from pytest_klaus.ui.run_request import RunReply, RunRequest, Selection


class UiPlugin:
    def __init__(self, request: str) -> None:
        self._request = msgspec.convert(parse_json(request), RunRequest)
        self._reply = RunReply()

    @property
    def only_collects(self) -> bool:
        return self._request.run_id is None

    @property
    def arguments(self) -> list[str]:
        """pytest reads these after `addopts`, so they override it."""
        purpose = "--collect-only" if self.only_collects else f"--klaus-run-id={self._request.run_id}"
        return [purpose, "--continue-on-collection-errors"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self.only_collects:
            # Opening a page must not replace the report of --junitxml with an empty one.
            config.option.xmlpath = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        options = session.config.option
        self._reply.selection = Selection(
            root=str(session.config.rootpath),
            env=options.klaus_env and from_os(options.klaus_env),
            env_file=options.klaus_env_file and str(options.klaus_env_file),
            data_file=options.klaus_data and str(options.klaus_data),
            files=sorted({from_os(str(item.path)) for item, _ in flow_tests(session.items)}),
        )

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if (reporter := config.stash.get(REPORTER, None)) and reporter.outcome:
            self._reply.status = reporter.outcome.run.status
        Path(self._request.reply_file).write_bytes(dump_json(self._reply))
