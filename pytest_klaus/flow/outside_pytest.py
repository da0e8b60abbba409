"""Finds the project for commands that read flows without running pytest."""

from collections.abc import Iterable
from pathlib import Path

from pytest_klaus.base.files import upward
from pytest_klaus.flow.cases import Catalog, Choices
from pytest_klaus.flow.config import FILE_NAME

PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def catalog_for(
    paths: Iterable[Path] = (), choices: Choices | None = None, working_folder: Path | None = None
) -> Catalog:
    """Outside a repository, the project is where pytest would put its rootdir."""
    working_folder = working_folder or Path.cwd()
    start = next((path.resolve() for path in paths), working_folder)
    start = start if start.is_dir() else start.parent
    marked = (folder for folder in upward(start) if any((folder / name).is_file() for name in PYTEST_FILES))
    root = next(marked, working_folder if start.is_relative_to(working_folder) else start)
    return Catalog(working_folder, root, choices or Choices())


def project_folder(working_folder: Path) -> Path:
    """Where people start pytest: the nearest folder with its configuration or ours, or else the project's root."""
    root = catalog_for(working_folder=working_folder).project(working_folder).root
    inside = (folder for folder in upward(working_folder) if folder.is_relative_to(root))
    return next((f for f in inside if any((f / name).is_file() for name in (*PYTEST_FILES, FILE_NAME))), root)
