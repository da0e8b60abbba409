"""The project's flows, and starting a run of them."""

import os
from pathlib import Path
from typing import NamedTuple

from flask import abort, redirect, request
from werkzeug import Response

from pytest_klaus.errors import DefinitionError
from pytest_klaus.flow.cases import Case, Catalog, Choices
from pytest_klaus.flow.discovery import search
from pytest_klaus.flow.environment import environment_names
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.paths import shown_path
from pytest_klaus.render.problems import problems_text
from pytest_klaus.ui.launcher import Launcher
from pytest_klaus.ui.page import render


class _Listed(NamedTuple):
    path: Path
    file: str
    cases: list[Case]
    problems: str = ""

    @property
    def is_protected(self) -> bool:
        return any(member.environment.protected for case in self.cases[:1] for member in case.with_needs())

    @property
    def can_run(self) -> bool:
        return bool(self.cases) and not self.is_protected


class _Survey(NamedTuple):
    flows: list[_Listed]
    environments: list[str]
    near_misses: dict[str, str]


class FlowPages:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def flows(self) -> str:
        env = request.args.get("env") or None
        return render("flows.html", **self._survey(env)._asdict(), env=env, launcher=self._launcher)

    def start(self) -> Response:
        env, file = request.form.get("env") or None, request.form.get("file")
        chosen = [flow for flow in self._survey(env).flows if file in (None, flow.file)]
        if not self._launcher.can_start:
            abort(403, "This history is not the project's own, so flows cannot be run from here.")
        if not chosen:
            abort(404, "The project has no such flow.")
        if not (paths := [flow.path for flow in chosen if flow.can_run]):
            if any(flow.is_protected for flow in chosen):
                abort(403, "The environment is protected. Run it from a terminal, with --allow-protected.")
            abort(400, chosen[0].problems)
        if (launch := self._launcher.start(paths, env)) is None:
            abort(409, "A run is under way. Start the next when it has ended.")
        return redirect(f"/runs/{launch.run_id}", 303)

    def _survey(self, env: str | None) -> _Survey:
        """Read anew each time, since flows are edited while the UI is open."""
        folder = self._launcher.folder
        catalog = catalog_for(choices=Choices(env), working_folder=folder)
        project = catalog.project(folder.resolve())
        found = search(folder)
        # Unlike Path.resolve, realpath does not raise on a link to itself.
        inside = {
            path
            for path in (*found.flows, *found.near_misses)
            if Path(os.path.realpath(path)).is_relative_to(project.root)
        }
        paths = [path for path in found.flows if path in inside]
        folders = {folder, *(path.parent for path in paths)}
        environments = sorted({name for start in folders for name in environment_names(project, start)})
        flows = (_listed(catalog, path, folder) for path in paths)
        listed = sorted((flow for flow in flows if flow.cases or flow.problems), key=lambda flow: not flow.problems)
        near_misses = {shown_path(path, folder): why for path, why in found.near_misses.items() if path in inside}
        return _Survey(listed, environments, near_misses)


def _listed(catalog: Catalog, path: Path, folder: Path) -> _Listed:
    try:
        return _Listed(path, shown_path(path, folder), catalog.cases(path))
    except DefinitionError as error:
        return _Listed(path, shown_path(path, folder), [], problems_text(error.problems, folder))
