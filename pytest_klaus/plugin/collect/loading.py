"""Loads flow files as pytest collects them, remembers those that could not be loaded, and gives each test its key."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pytest

from pytest_klaus.base.errors import DefinitionError, Problem
from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.base.garbage import collector_paused
from pytest_klaus.base.values import dump_json
from pytest_klaus.flow.cases import Case, Catalog, Choices
from pytest_klaus.flow.config import RunSettings
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.render.problems import location, problem_line, problems_text
from pytest_klaus.render.text import clipped

_IS_REPEAT = pytest.StashKey[bool]()


class Loading:
    def __init__(self, config: pytest.Config, folder: Path, *, connects: bool) -> None:
        options = config.option
        env_file, data_file = (name and Path(name) for name in (options.klaus_env_file, options.klaus_data))
        env = options.klaus_env and from_os(options.klaus_env)
        choices = Choices(env, env_file, data_file, connects=connects)
        self.catalog = Catalog(folder, config.rootpath, choices)
        self._folder = folder
        self._not_loaded: dict[Path, str] = {}
        self._explained: set[Problem] = set()
        self._gc_pause = ExitStack()

    def cases(self, path: Path) -> list[Case]:
        # One pause for all files in a row: after each, the collector would go through the flows so far again.
        self._gc_pause.enter_context(collector_paused())
        try:
            return self.catalog.cases(path)
        except DefinitionError as error:
            self.could_not_load(path, "\n".join(problem_line(problem, self._folder) for problem in error.problems))
            raise

    def could_not_load(self, path: Path, why: str) -> None:
        self._not_loaded.setdefault(Path(os.path.realpath(path)), why)

    def explain(self, error: DefinitionError, file: pytest.Collector) -> tuple[str, str]:
        """The text and the headline. A problem that many flows share, in an environment say, is shown once."""
        new = [problem for problem in error.problems if problem not in self._explained]
        self._explained.update(new)
        first = (new or error.problems)[0]
        headline = f"{location(first.place, self._folder)}: {clipped(first.message, 200)}"
        file.stash[_IS_REPEAT] = not new
        return (problems_text(new, self._folder) if new else f"as shown above: {headline}"), headline

    def problems(self) -> list[RunProblem]:
        """One for each file or folder that could not be loaded. Not masked."""
        return [RunProblem(shown_path(path, self._folder), None, why) for path, why in self._not_loaded.items()]

    def problems_of(self, error: DefinitionError) -> list[RunProblem]:
        return [
            RunProblem(shown_path(problem.place.file, self._folder), None, problem_line(problem, self._folder))
            for problem in error.problems
        ]

    def run_settings(self, cases: list[Case]) -> list[RunSettings]:
        """Those of `cases`, and of the files that could not be loaded."""
        folders = (path if path.is_dir() else path.parent for path in self._not_loaded)
        return [*(case.config.run for case in cases), *map(self.catalog.run_settings, folders)]

    def pytest_exception_interact(self, node: pytest.Collector, report: pytest.CollectReport) -> None:
        if node.stash.get(_IS_REPEAT, False):
            vars(report)["klaus_is_repeat"] = True

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """The user's own code is imported with the cycle collector running."""
        if collector.path.suffix not in SUFFIXES:
            self._gc_pause.close()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._gc_pause.close()


# A variable may be a password, so its digest is salted and slow to guess at.
_ROUNDS = 10_000


class FlowKeys:
    """The key of a test is equal for two executions only if the second is another try of the first."""

    def __init__(self, run_id: str, variables: Mapping[str, str], data_file: str | None, secrets: Secrets) -> None:
        self._secrets = secrets
        self._common = dump_json(data_file)
        if variables:
            self._common += hashlib.pbkdf2_hmac(
                "sha256", dump_json(sorted(variables.items())), run_id.encode(), _ROUNDS
            )

    def of(self, test_id: str, case: Case | None) -> str:
        row = mask_text(dump_json(case.row).decode(), self._secrets) if case and case.row else ""
        own = dump_json([test_id, case and [case.file, case.flow.name, case.environment.name], row])
        return hashlib.blake2b(own + self._common, digest_size=8).hexdigest()
