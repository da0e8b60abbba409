"""How a run started by `klaus run` differs: it takes flows only, picks them by tag, and writes its reports."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pytest

from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.plugin.flow_test import FLOW_TEST


@dataclass(eq=False)
class RunCommand:
    tags: list[str] = field(default_factory=list)
    excluded_tags: list[str] = field(default_factory=list)
    keeps_records: bool = False
    # The path of each report, by format.
    reports: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, config: pytest.Config) -> "RunCommand":
        return cls(**json.loads(config.option.klaus_run_command or "{}"))

    def as_argument(self) -> str:
        return f"--klaus-run-command={json.dumps(asdict(self))}"

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if collection_path.suffix not in SUFFIXES and not collection_path.is_dir() else None

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        config.hook.pytest_deselected(items=[item for item in items if not self._wants(item)])
        items[:] = filter(self._wants, items)

    def _wants(self, item: pytest.Item) -> bool:
        if FLOW_TEST not in item.stash:
            return False
        tags = set(item.stash[FLOW_TEST].case.flow.written.tags)
        return tags.isdisjoint(self.excluded_tags) and not (self.tags and tags.isdisjoint(self.tags))
