"""The project's flows, as a run from the UI would find them."""

import os
import threading
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.files import from_os, shown_path, to_os, upward, version_of
from pytest_klaus.flow.cases import Case, Catalog, Choices
from pytest_klaus.flow.discovery import SUFFIXES, files_below, search
from pytest_klaus.flow.environment import environment_names
from pytest_klaus.flow.outside_pytest import PYTEST_FILES, catalog_for
from pytest_klaus.render.problems import problems_text
from pytest_klaus.ui.processes import RunProcess, RunProcesses
from pytest_klaus.ui.run_request import Selection

Versions = dict[Path, tuple[int, int] | None]

_SOURCES = (*SUFFIXES, ".py", ".toml", ".ini", ".cfg")
_DATA = (".csv", ".json")


class ListedFlow(NamedTuple):
    path: Path
    file: str
    # Whether pytest runs it when it is given no path.
    is_selected: bool
    cases: list[Case]
    problems: str = ""

    @property
    def key(self) -> str:
        """What its button sends."""
        number = self.cases[0].flow.number_in_file if self.cases else None
        return f"{self.file}::{self.cases[0].flow.name}" if number else self.file

    @property
    def is_protected(self) -> bool:
        return any(case.is_protected for case in self.cases[:1])

    @property
    def can_run(self) -> bool:
        return bool(self.cases) and not self.is_protected


class FlowList(NamedTuple):
    flows: list[ListedFlow]
    environments: list[str]
    near_misses: dict[str, str]
    # What pytest said, if it could not collect a folder, or anything.
    failure: str


class FlowFinder:
    """Asks pytest which flows it selects. That is slow, so it is cached until a flow, module or setting changes."""

    def __init__(self, processes: RunProcesses) -> None:
        self._processes = processes
        self._versions: Versions = {}
        self._collected: dict[str | None, RunProcess] = {}
        self._lock = threading.Lock()

    @property
    def _folder(self) -> Path:
        return self._processes.folder

    def versions(self) -> Versions:
        """Any file may be one that a flow lacks, and a data file or a document decides whether it is valid."""
        files = [Path(parent, name) for parent, name in files_below(self._folder)]
        files += (folder / name for folder in upward(self._folder) for name in ("conftest.py", *PYTEST_FILES))
        return {file: version_of(file) if file.suffix in (*_SOURCES, *_DATA) else None for file in files}

    def find(self, env: str | None) -> FlowList:
        collected = self._collect(env)
        selection = collected.reply.selection
        catalog = self._catalog(selection, env)
        project = catalog.project(self._folder.resolve())
        selected = [Path(to_os(file)) for file in selection.flows] if selection else []
        failed = {Path(to_os(path)): why for path, why in selection.failed.items()} if selection else {}
        found = search(self._folder)
        # Unlike Path.resolve, realpath does not raise on a link to itself.
        inside = {
            path
            for path in (*found.flows, *selected, *found.near_misses)
            if Path(os.path.realpath(path)).is_relative_to(project.root)
        }
        paths = [path for path in dict.fromkeys([*found.flows, *selected]) if path in inside]
        folders = {self._folder, *(path.parent for path in paths)}
        environments = sorted({name for start in folders for name in environment_names(project, start)})
        chosen = {*selected, *failed} if selection else inside
        flows = (flow for path in paths for flow in self._listed(catalog, path, selection, is_chosen=path in chosen))
        listed = sorted(flows, key=lambda flow: not flow.problems)
        near_misses = {shown_path(p, self._folder): why for p, why in found.near_misses.items() if p in inside}
        of_folders = "\n".join(why for path, why in failed.items() if path.is_dir())
        return FlowList(listed, environments, near_misses, of_folders if selection else collected.output)

    def _collect(self, env: str | None) -> RunProcess:
        with self._lock:
            # Sources alone: importing a conftest may write a log or a database, and would never come to rest.
            versions = {file: version for file, version in self.versions().items() if file.suffix in _SOURCES}
            if versions != self._versions:
                self._versions, self._collected = versions, {}
            # A failure is not cached: the fix may be a package that is installed, or a server that is started.
            if env not in self._collected or self._collected[env].reply.selection is None:
                self._collected[env] = self._processes.collect(env)
            return self._collected[env]

    def _catalog(self, selection: Selection | None, env: str | None) -> Catalog:
        if selection is None:
            return catalog_for(choices=Choices(env), working_folder=self._folder)
        env_file, data_file = (Path(name) if name else None for name in (selection.env_file, selection.data_file))
        return Catalog(self._folder, Path(selection.root), Choices(selection.env, env_file, data_file))

    def _listed(
        self, catalog: Catalog, path: Path, selection: Selection | None, *, is_chosen: bool
    ) -> list[ListedFlow]:
        file = shown_path(path, self._folder)
        try:
            cases = catalog.cases(path)
        except DefinitionError as error:
            return [ListedFlow(path, file, is_chosen, [], problems_text(error.problems, self._folder))]
        names = selection.flows.get(from_os(str(path))) if selection else None
        return [
            ListedFlow(path, file, is_chosen and (names is None or flow.name in names), list(rows))
            for flow, rows in groupby(cases, lambda case: case.flow)
        ]
