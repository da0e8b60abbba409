"""What a check gives."""

from typing import Any, NamedTuple

from pytest_klaus.flow.definition import Definition
from pytest_klaus.model.records import RecordedAssertion


class Result(NamedTuple):
    """An assertion's entry in the record, and the key in the flow that asked for it."""

    entry: RecordedAssertion
    # None for the step itself.
    owner: Definition | None
    key: str

    @property
    def ok(self) -> bool:
        return self.entry.ok


def result(owner: Definition | None, key: str, kind: str, ok: bool, expected: Any, actual: Any, message: str) -> Result:
    return Result(RecordedAssertion(ok, kind, expected, actual, message), owner, key)
