"""Which history the UI shows. It is looked for at each request, since pytest makes one wherever it is started."""

from pathlib import Path
from typing import NamedTuple

from pytest_klaus.base.files import upward
from pytest_klaus.flow.outside_pytest import project_folder
from pytest_klaus.history.store import FOLDER, nearest_store


class Stores(NamedTuple):
    working_folder: Path
    # The one that --dir names.
    named: Path | None = None

    @property
    def own(self) -> Path:
        """The nearest history or, if there is none yet, the one that pytest will write from the project's folder."""
        nearest = nearest_store(self.working_folder)
        return nearest if nearest.is_dir() else project_folder(self.working_folder) / FOLDER

    @property
    def shown(self) -> Path:
        return self.named or self.own

    @property
    def others(self) -> list[Path]:
        """Those further up, which the nearest hides."""
        found = [folder / FOLDER for folder in upward(self.working_folder) if (folder / FOLDER).is_dir()]
        return [] if self.named else found[1:]
