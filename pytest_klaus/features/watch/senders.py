"""Whose a request is: a test's, or that of a fixture which tests share."""

import inspect
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_klaus.features.watch.calls import Call
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.names import Rank
from pytest_klaus.model.records import MASK


class Identity(NamedTuple):
    path: Path
    name: str
    param: str | None
    # What tells it from every other in the session, and is the same when it is tried again.
    key: str
    source: str


@dataclass(eq=False, repr=False)
class Sender:
    node: Any
    # For a fixture: its definition and its request.
    fixture: tuple[pytest.FixtureDef[Any], Any] | None = None
    # Those that have not been recorded yet.
    calls: list[Call] = field(default_factory=list)
    # How many it has sent, by operation.
    sent: Counter[str] = field(default_factory=Counter)
    # What it raised, or why pytest failed it.
    report: pytest.TestReport | BaseException | None = None

    def identity(self, masker: Masker) -> Identity:
        """`masker` must know only declared secrets: an identity cannot depend on what earlier tests have shown."""
        if self.fixture:
            return _of_fixture(*self.fixture, self.node, masker)
        item = self.node
        name, callspec = item.nodeid.partition("::")[2] or item.name, getattr(item, "callspec", None)
        if callspec is None:
            return Identity(item.path, name, None, item.nodeid, "python")
        # xdist may have added a group after the id.
        name = name.partition("[")[0]
        param = _masked(callspec.id, callspec.params, masker, "-".join(str(n + 1) for n in callspec.indices.values()))
        return Identity(item.path, name, param, item.nodeid, "python")


def _of_fixture(definition: pytest.FixtureDef[Any], request: Any, node: Any, masker: Masker) -> Identity:
    code = getattr(inspect.unwrap(definition.func), "__code__", None)
    path = Path(code.co_filename) if code else node.path
    # A fixture of a module or a class is set up once for each, and may get other answers each time.
    parts = [node.nodeid] if definition.scope != "session" and node.nodeid != _node_id(path, node) else []
    if hasattr(request, "param"):
        number = str(request.param_index + 1)
        text = str(request.param) if isinstance(request.param, str | int) else number
        parts.append(_masked(text, {definition.argname: request.param}, masker, number))
    param = "-".join(parts) or None
    return Identity(path, f"fixture {definition.argname}", param, f"{path} {definition.argname} {param}", "fixture")


def _node_id(path: Path, node: Any) -> str | None:
    return path.relative_to(node.config.rootpath).as_posix() if path.is_relative_to(node.config.rootpath) else None


def _masked(text: str, values: dict[str, Any], masker: Masker, number: str) -> str:
    """Credentials all mask to the same text, so the id gets the parameters' numbers too."""
    masked = masker.text(text)
    for name, value in values.items():
        if isinstance(value, str) and len(value) > len(MASK) and masker.rules.rank(name) >= Rank.CREDENTIAL:
            # pytest escapes what is not printable ASCII in an id.
            masked = masked.replace(value.encode("unicode_escape").decode(), MASK).replace(value, MASK)
    return text if masked == text else f"{masked} ({number})"
