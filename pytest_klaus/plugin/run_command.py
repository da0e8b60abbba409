"""How a run started by `klaus run` differs: it takes flows only, and picks them by tag."""

import json
import os
import signal
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pytest

from pytest_klaus.base.files import repository_root
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST


@dataclass(eq=False)
class RunCommand:
    tags: list[str] = field(default_factory=list)
    excluded_tags: list[str] = field(default_factory=list)
    keeps_records: bool = False
    # Set if pytest was given a folder in place of a path that it cannot take: all the paths that were meant.
    meant_paths: list[str] = field(default_factory=list)
    # The UI runs no flow outside the project, and none against a protected environment, whatever the options say.
    is_from_ui: bool = False
    # The paths that pytest was given.
    targets: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, config: pytest.Config) -> "RunCommand":
        return cls(**json.loads(config.option.klaus_run_command or "{}"))

    def as_argument(self) -> str:
        return f"--klaus-run-command={json.dumps(asdict(self))}"

    def arguments_for(self, paths: list[str]) -> list[str]:
        """pytest takes a `[` in a path for the start of a test's parameters, so it is given a folder above."""
        arguments = [os.path.abspath(path) for path in paths]
        files = [Path(argument.partition("::")[0]) for argument in arguments]
        for index, file in enumerate(files):
            if "[" in str(file):
                arguments[index] = next(str(folder) for folder in file.parents if "[" not in str(folder))
                self.meant_paths = list(map(str, files))
        self.targets = arguments
        return arguments

    def pytest_configure(self, config: pytest.Config) -> None:
        if not self.is_from_ui:
            return
        # A button runs what it says, whatever `addopts` select. The flows of "Run all" are listed with those filters.
        options = vars(config.option)
        options |= dict.fromkeys(("lf", "stepwise", "stepwise_skip", "stepwise_reset"), False)
        if self.targets:
            options |= {"markexpr": "", "keyword": "", "deselect": None}
            config.args[:] = self.targets
        if sys.platform == "win32":
            # Windows cannot send SIGTERM to another process, so the UI's Stop button sends Ctrl-Break.
            signal.signal(signal.SIGBREAK, lambda *_: signal.raise_signal(signal.SIGTERM))

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if self.meant_paths:
            if any(Path(path).is_relative_to(collection_path) for path in self.meant_paths):
                return False
            if not any(map(collection_path.is_relative_to, self.meant_paths)):
                return True
        return True if collection_path.suffix not in SUFFIXES and not collection_path.is_dir() else None

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        project = None
        if self.is_from_ui:
            project = repository_root(config.invocation_params.dir.resolve()) or config.rootpath.resolve()
        # "Run all" leaves out protected flows. The page lists them, and the engine refuses one that is named.
        is_run_all = self.is_from_ui and not (self.targets or config.option.collectonly)
        wanted = {item: self._wants(item, project, skips_protected=is_run_all) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
        items[:] = filter(wanted.get, items)

    def _wants(self, item: pytest.Item, within: Path | None, *, skips_protected: bool) -> bool:
        if FLOW_TEST not in item.stash:
            return False
        case = item.stash[FLOW_TEST].case
        flow = case.flow
        if (within and not flow.path.is_relative_to(within)) or (skips_protected and case.is_protected):
            return False
        tags = set(flow.written.tags)
        return tags.isdisjoint(self.excluded_tags) and not (self.tags and tags.isdisjoint(self.tags))
