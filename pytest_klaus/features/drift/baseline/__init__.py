"""The baseline: drift with its memory in git. It has the shape of each operation and status."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_klaus.flow.config import Config

FILE_NAME = "klaus.baseline.yaml"


def baseline_path(config: "Config", rootdir: Path) -> Path:
    return config.file(config.baseline.file or FILE_NAME) if config.path else rootdir / FILE_NAME
