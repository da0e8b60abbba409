"""--klaus-watch in a pytest run."""

from collections.abc import Iterable, Iterator
from typing import Any

import pytest

from pytest_klaus.base.values import counted
from pytest_klaus.model.runs import Run
from pytest_klaus.plugin.entry import run_id
from pytest_klaus.plugin.feature import Feature
from pytest_klaus.plugin.options import is_only_looking, typed_names
from pytest_klaus.render.text import clipped, listed

MAX_PER_OPERATION = 100


class WatchFeature(Feature):
    _is_typed = False
    # What the watchers have told: the hosts that they left out, and how many requests were past the limit.
    _hosts: frozenset[str] = frozenset()
    _past_the_limit = 0

    def configure(self, config: pytest.Config) -> None:
        self._is_typed = not typed_names(config).isdisjoint({"--klaus-watch", "--klaus-watch-host"})
        if self.options.klaus_replay is None and not is_only_looking(config):
            config.pluginmanager.register(self, "klaus-watch")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        from pytest_klaus.features.watch.watcher import Watcher

        if watcher := Watcher.for_tests(session, run_id(session.config), MAX_PER_OPERATION):
            session.config.pluginmanager.register(watcher, "klaus-watcher")

    def receive(self, news: Any) -> None:
        hosts, count = news
        self._hosts |= frozenset(hosts)
        self._past_the_limit += count

    def summary(self, run: Run) -> Iterable[str]:
        return self._notes()

    def summary_without_a_run(self) -> Iterable[str]:
        is_idle = self._is_typed and self.options.klaus_replay is None
        return [*(["no request was watched, so nothing was recorded"] if is_idle else []), *self._notes()]

    def _notes(self) -> Iterator[str]:
        if self.options.klaus_replay is not None:
            yield "a replay is for flows only: Python tests run as usual, and are not watched"
        if self.options.klaus_record is not None:
            yield "a recording is for flows only: the requests of Python tests are not in it"
        if hosts := [clipped(host, 100) for host in sorted(self._hosts)]:
            yield f"not watched: requests to {listed(hosts, 5)}; to record them, add --klaus-watch-host {hosts[0]}"
        if count := self._past_the_limit:
            limit = f"a test's first {MAX_PER_OPERATION} of one operation are"
            yield f"{counted(count, 'more request')} neither recorded nor checked: only {limit}"


plugin = WatchFeature
