"""Chooses the files' names, and writes all of them or none."""

import os
import re
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pytest_klaus.flow.environment import FOLDER, environment_names
from pytest_klaus.flow.project import Project
from pytest_klaus.importers.draft import Draft, DraftFlow
from pytest_klaus.importers.names import file_stem
from pytest_klaus.importers.yaml_text import comments, environment_text, flow_text
from pytest_klaus.paths import to_os

_KEY = re.compile(rb"(?m)^[^\s#:]+(?=:)")


class OutputFile(NamedTuple):
    path: Path
    # None if the file is there already, and is kept.
    content: bytes | None
    flow: DraftFlow | None = None


class Plan:
    def __init__(self, draft: Draft, folder: Path) -> None:
        self._draft = draft
        self._folder = folder
        self._files: dict[Path, OutputFile] = {}

    def files(self) -> list[OutputFile]:
        draft = self._draft
        # One in this folder would hide an environment of the same name further up from the flows that are here.
        above = environment_names(Project(Path.cwd(), Path.cwd()), self._folder.absolute())
        environments = [
            self._add(
                self._folder / FOLDER, file_stem(each.name, "imported"), environment_text(each.values), above
            ).stem
            for each in draft.environments
            if each.values
        ]
        paths: dict[DraftFlow, Path] = {}
        for flow in draft.flows:
            needs = [paths[needed].name for needed in flow.needs if needed in paths]
            text = comments(() if paths else draft.losses, draft.credentials)
            text += flow_text(flow, next(iter(environments), None), needs, draft.credentials)
            paths[flow] = self._add(
                self._folder, flow.prefix + file_stem(flow.stem or flow.name, "flow"), text, [], flow
            )
        return list(self._files.values())

    def _add(self, folder: Path, stem: str, text: str, taken: list[str], flow: DraftFlow | None = None) -> Path:
        """Under the first name that is free, or whose file has this very text."""
        content = text.encode()
        for number in count(1):
            name = stem if number == 1 else f"{stem}-{number}"
            path = folder / to_os(f"{name}.yaml")
            is_there = os.path.lexists(path)
            if path in self._files or (name in taken and not is_there):
                continue
            if not is_there or _holds(path, content) or self._stands_for(path, text, flow):
                self._files[path] = OutputFile(path, None if is_there else content, flow)
                break
        return path

    def _stands_for(self, path: Path, text: str, flow: DraftFlow | None) -> bool:
        """Whether the file is an edited copy of what would be written. An environment must have each variable."""
        if not self._draft.has_fixed_names:
            return False
        return flow is not None or (
            path.is_file() and set(_KEY.findall(text.encode())) <= set(_KEY.findall(path.read_bytes()))
        )


def _holds(path: Path, content: bytes) -> bool:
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
