"""Keeps pytest's assertion rewriting away from this package.

pytest rewrites every module of an installed plugin, and so cannot use the bytecode that pip compiled. In a fresh
virtualenv, and in every run under PYTHONDONTWRITEBYTECODE, compiling ours again would take about 0.4 s.

Leans on pytest's assertion rewriting being a finder in `sys.meta_path`.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import pytest


class _OrdinaryFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path, target) if name.startswith("pytest_klaus.") else None


def skip_assertion_rewriting(config: pytest.Config) -> None:
    """Only for a run with flows or one of our options, so that no other run sees a change to `sys.meta_path`."""
    if _OrdinaryFinder not in sys.meta_path:
        sys.meta_path.insert(0, _OrdinaryFinder)
        config.add_cleanup(_remove_finder)


def _remove_finder() -> None:
    with suppress(ValueError):
        sys.meta_path.remove(_OrdinaryFinder)
