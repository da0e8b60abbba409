"""A case is one test: a flow with its environment, its configuration and, if it has data, one row."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.files import repository_root, shown_path
from pytest_klaus.flow.config import Config, RunSettings, find_config, load_config
from pytest_klaus.flow.data import Row
from pytest_klaus.flow.discovery import is_fragment
from pytest_klaus.flow.environment import FOLDER, Environment, find_environment, load_environment
from pytest_klaus.flow.loader import Flow, Loader
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.requests import HttpDefaults
from pytest_klaus.flow.shape import convert
from pytest_klaus.flow.source import read_yaml
from pytest_klaus.model.identity import FlowId


@dataclass(frozen=True)
class Choices:
    """What the command line says about every flow."""

    env: str | None = None
    env_file: Path | None = None
    data_file: Path | None = None
    # False for a replay, which sends nothing and so needs no certificate or key.
    connects: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    flow: Flow
    file: str
    project: Project
    config: Config
    environment: Environment
    needs: list["Case"]
    # What each flow that runs as one of its steps needs.
    inner_needs: dict[Flow, list["Case"]]
    row: Row = field(default_factory=dict)
    iteration: int | None = None

    def id(self, param: str | None) -> FlowId:
        return FlowId(self.flow.name, self.file or None, self.iteration, param, self.environment.name)

    @property
    def shared_http(self) -> list[HttpDefaults]:
        """The settings that it has from outside its file. A later one overrides an earlier one."""
        return [settings for settings in (self.config.http, self.environment.http) if settings]

    @property
    def fixture_names(self) -> list[str]:
        """The fixtures that the flow, and the flows that it needs, ask for."""
        flows = (flow for member in self.with_needs() for flow in member.flow.with_inner)
        return list(dict.fromkeys(name for flow in flows for name in (*flow.written.fixtures, *flow.called)))

    @property
    def all_needs(self) -> list["Case"]:
        return [*self.needs, *(needed for needs in self.inner_needs.values() for needed in needs)]

    @property
    def is_protected(self) -> bool:
        """Whether its environment, or that of a flow that it needs, is protected at all."""
        return any(member.environment.protected for member in self.with_needs())

    def with_needs(self) -> list["Case"]:
        """All that this case needs, each once and in the order to run them, then the case itself."""
        ordered: dict[Case, None] = {}

        def visit(case: Case) -> None:
            if case not in ordered:
                for needed in case.all_needs:
                    visit(needed)
                ordered[case] = None

        visit(self)
        return list(ordered)


class Catalog:
    """Makes the cases of one run. `fallback_root` is the project of a flow that is in no repository."""

    def __init__(self, working_folder: Path, fallback_root: Path, choices: Choices) -> None:
        self._working_folder = Path(os.path.realpath(working_folder))
        self._fallback_root = Path(os.path.realpath(fallback_root))
        self._choices = choices
        self._none = Environment()
        self._loader = cache(Loader)
        self._load_config = cache(partial(load_config, connects=choices.connects))
        self._load_environment = cache(load_environment)
        self._environment_paths: dict[tuple[Path, str], Path] = {}
        self.project = cache(self._project)
        self.config = cache(self._config)
        self._case = cache(self._new_case)

    def _project(self, folder: Path) -> Project:
        return Project(repository_root(folder) or self._fallback_root, self._working_folder)

    def _config(self, folder: Path) -> Config:
        return self._load_config(find_config(self.project(folder), folder))

    def run_settings(self, folder: Path) -> RunSettings:
        """The `run` settings, even of a bad configuration, so that its reports are still written where it says."""
        try:
            return self.config(folder).run
        except DefinitionError:
            with suppress(DefinitionError):
                path = find_config(self.project(folder), folder)
                if path and (config := convert(read_yaml(path, []), Config, "", [])):
                    return config.run
            return RunSettings()

    def flows(self, path: Path) -> list[Flow]:
        path = Path(os.path.realpath(path))
        return self._loader(self.project(path.parent)).load(path)

    def cases(self, path: Path) -> list[Case]:
        """The tests of a file; none for a fragment. Raises DefinitionError."""
        problems: list[Problem] = []
        try:
            self.config(Path(os.path.realpath(path)).parent)
        except DefinitionError as error:
            problems = error.problems
        try:
            flows = self.flows(path)
        except DefinitionError as error:
            raise DefinitionError(problems + error.problems) from None
        if problems:
            raise DefinitionError(problems)
        if is_fragment(path):
            return []
        return [case for flow in flows for case in self._with_rows(flow, self._choices.data_file)]

    def called(self, path: Path) -> list[Case]:
        """The cases for `klaus.run`, which may name a fragment, and to which --klaus-data does not apply."""
        return [case for flow in self.flows(path) for case in self._with_rows(flow, None)]

    def without_steps(self, path: Path) -> Case:
        """The settings that a flow at `path` would have, for requests that no flow sends. Raises DefinitionError."""
        flow = Flow.without_steps(Path(os.path.realpath(path)), path.name)
        return self._new_case(flow, self._environment(flow, None))

    def of_text(self, text: str, path: Path) -> Case:
        """For a flow that has no file, with the settings that it would have at `path`. Raises DefinitionError."""
        path = Path(os.path.realpath(path))
        (flow,) = self._loader(self.project(path.parent)).load(path, text)
        return replace(self._new_case(flow, self._environment(flow, None)), file="")

    def _with_rows(self, flow: Flow, data_file: Path | None) -> list[Case]:
        case = self._case(flow, self._environment(flow, None))
        rows = self._loader(case.project).rows(self._working_folder / data_file) if data_file else flow.rows
        shared = (flow, case.file, case.project, case.config, case.environment, case.needs, case.inner_needs)
        return [Case(*shared, row, number) for number, row in enumerate(rows, 1)] or [case]

    def _new_case(self, flow: Flow, environment: Environment) -> Case:
        folder = flow.path.parent
        needs = {
            asker: [self._case(needed, self._environment(needed, environment)) for needed in asker.needs]
            for asker in flow.with_inner
        }
        file = shown_path(flow.path, self._working_folder)
        return Case(flow, file, self.project(folder), self.config(folder), environment, needs.pop(flow), needs)

    def _environment(self, flow: Flow, of_dependant: Environment | None) -> Environment:
        if of_dependant is not None and of_dependant is not self._none:
            return of_dependant
        if self._choices.env_file:
            return self._load_environment(self._working_folder / self._choices.env_file)
        folder = flow.path.parent
        settings = self.config(folder).run
        name = self._choices.env or flow.written.env or settings.env
        if name is None:
            return self._none
        if (folder, name) not in self._environment_paths:
            asker = flow.written if flow.written.env else settings
            asked_at = Place(self._working_folder / FOLDER) if self._choices.env else asker.place("env")
            self._environment_paths[folder, name] = find_environment(self.project(folder), folder, name, asked_at)
        return self._load_environment(self._environment_paths[folder, name])
