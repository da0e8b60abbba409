"""What a check gives."""

from typing import Any, NamedTuple

from pytest_klaus.base.paths import below
from pytest_klaus.flow.definition import Definition
from pytest_klaus.model.records import RecordedAssertion

_MAX_PATH = 1000


class Result(NamedTuple):
    """An assertion's entry in the record, and the key in the flow that asked for it."""

    entry: RecordedAssertion
    # None for the step itself.
    owner: Definition | None
    key: str

    @property
    def ok(self) -> bool:
        return self.entry.ok

    def reading(self, root: str, json_path: str | None = None) -> "Result":
        """Notes what it read, if it failed."""
        if not self.entry.ok and len(path := below(root, json_path or "$")) <= _MAX_PATH:
            self.entry.path = path
        return self


def result(owner: Definition | None, key: str, kind: str, ok: bool, expected: Any, actual: Any, message: str) -> Result:
    return Result(RecordedAssertion(ok, kind, expected, actual, message), owner, key)
