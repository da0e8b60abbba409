"""The folders that a flow may reach, and the search for files that apply to it."""

import os
import stat
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_klaus.base.errors import DefinitionError, Place
from pytest_klaus.base.files import to_os, upward
from pytest_klaus.flow.dotenv import DotEnv, read_dotenv


@dataclass(frozen=True)
class Project:
    root: Path
    working_folder: Path
    _dotenvs: dict[tuple[Path, str], DotEnv] = field(default_factory=dict, compare=False, repr=False)

    def file(self, written: str, *folders: Path) -> Path:
        """The file that `written` names from the first of `folders` that has it. Raises ValueError with the cause."""
        candidates = [Path(os.path.realpath(folder / to_os(written).replace("\\", "/"))) for folder in folders]
        inside = [path for path in candidates if path.is_relative_to(self.root)]
        for path in inside:
            if os.path.isfile(path):
                return path
        if not inside or any(os.path.isfile(path) for path in candidates):
            raise ValueError(f'"{written}" is outside the project')
        raise ValueError(f'the file "{written}" does not exist')

    def upload(self, written: str, flow_file: Path) -> Path:
        return self.file(written, flow_file.parent, self.working_folder)

    def search_folders(self, start: Path) -> list[Path]:
        return list(dict.fromkeys([*upward(start), *upward(self.working_folder)]))

    def find_upward(self, start: Path, names: Iterable[str]) -> Path | None:
        """The first of `names` from `start` upward, then from the working directory upward."""
        for folder in self.search_folders(start):
            for path in (folder / to_os(name) for name in names):
                if os.path.isfile(path):
                    if folder in self.working_folder.parents or folder in self.root.parents:
                        _refuse_if_shared(path, folder)
                    return path
        return None

    def dotenv(self, start: Path, name: str) -> DotEnv:
        """The values in the `.env` file of this name, if there is one. Raises DefinitionError."""
        if (start, name) not in self._dotenvs:
            path = self.find_upward(start, [name])
            self._dotenvs[start, name] = read_dotenv(path) if path else {}
        return self._dotenvs[start, name]


def _refuse_if_shared(path: Path, folder: Path) -> None:
    """Refuses a file that other users could have put there: it could send the flows' secrets to their server."""
    if sys.platform == "win32":
        return
    for part in (path, path.parent, folder):
        status = part.stat()
        if status.st_uid != os.geteuid():
            reason = "another user owns"
        elif status.st_mode & stat.S_IWOTH:
            reason = "anyone may write"
        else:
            continue
        message = f"refused: it lies above the working directory and {reason} {'it' if part == path else 'its folder'}"
        raise DefinitionError.at(Place(path), message, "move it into the project, or correct its owner and mode")
