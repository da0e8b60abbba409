"""Chooses the files' names, and writes all of them or none."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.files import from_os, to_os, upward
from pytest_klaus.flow.environment import FOLDER, HTTP, environment_names
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.flow.project import Project
from pytest_klaus.importers.draft import Draft, DraftEnvironment, DraftFlow
from pytest_klaus.importers.names import file_stem
from pytest_klaus.importers.yaml_text import comments, environment_text, flow_text

_KEY = re.compile(rb"(?m)^[^\s#:]+(?=:)")


class OutputFile(NamedTuple):
    path: Path
    # None if the file is there already, and is kept.
    content: bytes | None
    flow: DraftFlow | None = None


class OutputPlan:
    """Gives each environment and flow a path at which nothing is overwritten."""

    def __init__(self, draft: Draft, folder: Path) -> None:
        self._draft = draft
        self._folder = folder
        self._files: dict[Path, OutputFile] = {}
        # Filled by `files`: each environment's path, with the name that it would have had if that were free.
        self.environments: dict[Path, str] = {}

    def files(self) -> list[OutputFile]:
        draft = self._draft
        self.environments = {self._add_environment(each): _name(each) for each in draft.environments if each.values}
        environments = [path.stem for path in self.environments]
        paths: dict[DraftFlow, Path] = {}
        for flow in draft.flows:
            needs = [paths[needed].name for needed in flow.needs if needed in paths]
            text = comments(() if paths else draft.losses, draft.credentials)
            text += flow_text(flow, next(iter(environments), None), needs, draft.credentials)
            paths[flow] = self._add_flow(flow, text.encode())
        return list(self._files.values())

    def _add_flow(self, flow: DraftFlow, content: bytes) -> Path:
        paths = self._unclaimed(self._folder_of(flow), _stem(flow))
        path = next(
            path
            for path in paths
            if self._draft.keeps_edited_files or not os.path.lexists(path) or _has_content(path, content)
        )
        return self._add(OutputFile(path, None if os.path.lexists(path) else content, flow))

    def _folder_of(self, flow: DraftFlow) -> Path:
        """A flow that lies outside its subfolder stays there."""
        is_outside = os.path.lexists(self._folder / to_os(f"{_stem(flow)}.yaml"))
        return self._folder if is_outside else self._folder / to_os(flow.folder)

    def _add_environment(self, environment: DraftEnvironment) -> Path:
        folder = _environments_folder(self._folder)
        shared = {HTTP: self._draft.http} if self._draft.http else {}
        stem, content = _name(environment), environment_text(environment.values | shared).encode()
        if self._draft.keeps_edited_files and (edited := self._edited_environment(folder, stem, content)):
            return self._add(OutputFile(edited, None))
        # A new file must not hide an environment of the same name in another folder.
        taken = environment_names(Project(Path.cwd(), Path.cwd()), self._folder.absolute())
        path = next(
            path
            for path in self._unclaimed(folder, stem)
            if _has_content(path, content) or not (os.path.lexists(path) or from_os(path.stem) in taken)
        )
        return self._add(OutputFile(path, None if path.exists() else content))

    def _edited_environment(self, folder: Path, stem: str, content: bytes) -> Path | None:
        """The file that an earlier import of this document wrote, if it still has each variable."""
        flows = [self._folder_of(flow) / to_os(f"{_stem(flow)}.yaml") for flow in self._draft.flows]
        texts = [path.read_text(encoding="utf-8", errors="replace") for path in flows if path.is_file()]
        names = [name for text in texts for name in re.findall(rf'(?m)^env: "?({stem}(?:-\d+)?)"?$', text)]
        # In a folder that other flows share, a file of this name may belong to another API on the same host.
        if texts or folder == self._folder / FOLDER:
            names.append(stem)
        wanted = set(_KEY.findall(content))
        paths = (folder / to_os(f"{name}.yaml") for name in names)
        return next((path for path in paths if path.is_file() and wanted <= set(_KEY.findall(path.read_bytes()))), None)

    def _unclaimed(self, folder: Path, stem: str) -> Iterator[Path]:
        """`stem.yaml`, `stem-2.yaml` and so on, without those that this plan has given out."""
        paths = (folder / to_os(f"{stem}.yaml" if number == 1 else f"{stem}-{number}.yaml") for number in count(1))
        return (path for path in paths if path not in self._files)

    def _add(self, file: OutputFile) -> Path:
        self._files[file.path] = file
        return file.path


def _name(environment: DraftEnvironment) -> str:
    return file_stem(environment.name, "imported")


def _stem(flow: DraftFlow) -> str:
    return flow.prefix + file_stem(flow.name, "flow")


def _environments_folder(flows_folder: Path) -> Path:
    """The project's nearest one that flows in `flows_folder` would find, or else a new one beside them."""
    root = catalog_for().project(Path.cwd()).root
    if not (flows_folder / FOLDER).is_dir():
        for parent in upward(flows_folder.resolve()):
            if parent.is_relative_to(root) and (parent / FOLDER).is_dir():
                return parent / FOLDER
    return flows_folder / FOLDER


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content


def write(files: list[OutputFile]) -> None:
    with ExitStack() as undo:
        for path, content, _ in files:
            if content is not None:
                for folder in reversed([folder for folder in path.parents if not folder.exists()]):
                    folder.mkdir()
                    undo.callback(_remove_folder, folder)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(content)
        undo.pop_all()


def _remove_folder(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
