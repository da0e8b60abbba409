"""How a feature takes part in a run. Its plugin.py has `plugin`, which makes a `Feature`: usually a subclass."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.plugin.options import FEATURES, features_used
from pytest_klaus.plugin.registry import registered

if TYPE_CHECKING:
    from rich.text import Text

    from pytest_klaus.engine.engine import Engine
    from pytest_klaus.engine.responder import RunResponder
    from pytest_klaus.flow.cases import Case
    from pytest_klaus.model.outcomes import RunOutcome
    from pytest_klaus.model.records import JsonObject, StepRecord
    from pytest_klaus.model.runs import Run
    from pytest_klaus.plugin.collect.flow_test import FlowTest
    from pytest_klaus.plugin.events import Event
    from pytest_klaus.plugin.live_run import LiveRun

Tell = Callable[["Event"], None]


class Feature:
    """Under xdist, each worker and the controller has its own. A worker's sends `FeatureNews` to the controller's."""

    # Whether it masks the run again at its end, with the credentials that later steps have shown.
    wants_credentials = False
    # Whether it has work to do even if no flow was found.
    ends_every_run = False

    def __init__(self, options: Namespace, folder: Path) -> None:
        """Raises pytest.UsageError."""
        self.options = options
        self.folder = folder

    # In each process that runs flows.

    def configure(self, config: pytest.Config) -> None:
        """Called if the options alone have asked for the feature. It may register hooks of its own."""

    def responder(self, tell: Tell) -> "RunResponder | None":
        """Asked before collection: what answers the steps in place of the server."""
        return None

    def join(self, engine: "Engine", tell: Tell) -> None:
        """Called once, before the first flow that uses it. It may add to `engine.checks`."""

    def prepare(self, cases: Sequence["Case"], selection: Sequence["FlowTest"], tell: Tell) -> None:
        """Called before `cases` run. `selection` is the tests that pytest chose, and empty for `klaus.run`."""

    # In the process that reports the run.

    def begin(self) -> None:
        """Called before collection, if the options alone have asked for the feature."""

    def receive(self, news: Any) -> None:
        """Takes the value of a `FeatureNews` event. From an xdist worker, it comes as plain JSON."""

    def step_ended(self, record: "StepRecord", run: "LiveRun") -> None:
        pass

    def finish(self, run: "LiveRun") -> None:
        """Called after the last flow. It may add to the run's notes and problems."""

    def publish(self, outcome: "RunOutcome", run: "LiveRun") -> list[str]:
        """Returns a message for each failure. Those fail the run, and it is called once more with that outcome."""
        return []

    def close(self, outcome: "RunOutcome") -> list[str]:
        """Returns lines for a CI system, to be printed as they are."""
        return []

    def never_ran(self, messages: list[str]) -> None:
        """Called in place of all the above if the run ends before it has started."""

    def summary(self, run: "Run") -> Iterable[str]:
        return ()

    def summary_without_a_run(self) -> Iterable[str]:
        """In place of `summary`, if no flow was selected and no request was watched."""
        return ()

    def details(self) -> Iterable["Text"]:
        """For the text of `klaus run`, after the failures."""
        return ()

    def as_json(self, run: "Run") -> "JsonObject":
        """Members for the JSON of `klaus run`."""
        return {}


class Features:
    """Those that this process has used so far."""

    def __init__(self, options: Namespace, folder: Path) -> None:
        """Sets up those that the options ask for. Raises pytest.UsageError."""
        self._options = options
        self._folder = folder
        self._used: dict[str, Feature] = {}
        try:
            for name in features_used(options):
                self.use(name)
        except pytest.UsageError as error:
            self.never_ran(str(error))
            raise

    @classmethod
    def of(cls, config: pytest.Config) -> "Features":
        return registered(config, "features", lambda: cls(config.option, config.invocation_params.dir))

    def __iter__(self) -> Iterator[Feature]:
        return iter(self._used.values())

    def use(self, name: str) -> Feature:
        if name not in self._used:
            plugin = import_module(f"pytest_klaus.features.{name}.plugin").plugin
            used = self._used | {name: plugin(self._options, self._folder)}
            self._used = {other: used[other] for other in FEATURES if other in used}
        return self._used[name]

    def never_ran(self, why: str) -> None:
        for feature in self:
            feature.never_ran([why])
