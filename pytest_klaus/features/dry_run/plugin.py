"""--klaus-dry-run in a pytest run."""

from argparse import Namespace
from pathlib import Path

import pytest

from pytest_klaus.engine.responder import RunResponder
from pytest_klaus.features.dry_run.responder import DryRun
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun
from pytest_klaus.plugin.run.apps import AppFixtures


class DryRunFeature(Feature):
    def __init__(self, options: Namespace, folder: Path) -> None:
        super().__init__(options, folder)
        if options.klaus_replay is not None or options.klaus_record is not None:
            raise pytest.UsageError("--klaus-dry-run cannot be used with --klaus-replay or --klaus-record")
        options.klaus_no_history = options.klaus_show = True

    def configure(self, config: pytest.Config) -> None:
        self._config = config
        config.pluginmanager.register(self, "klaus-dry-run")

    def responder(self, tell: Tell) -> RunResponder:
        return DryRun(lambda: AppFixtures.of(self._config).is_overridden)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function) and FLOW_TEST in item.stash:
            # Without the autouse fixtures, which may reset a database.
            wanted = [*item.stash[FLOW_TEST].requested, "klaus_vars", "request"]
            item.fixturenames = [name for name in item.fixturenames if name in wanted]
        else:
            item.add_marker(pytest.mark.skip("a dry run runs no Python test"))

    def finish(self, run: LiveRun) -> None:
        run.banners["dry run"] = "this was a dry run: no step was sent"


plugin = DryRunFeature
