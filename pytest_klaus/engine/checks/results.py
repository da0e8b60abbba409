"""What a check reads, and what it gives."""

from typing import Any, NamedTuple, Protocol

from pytest_klaus.flow.definition import Definition
from pytest_klaus.model.records import RecordedAssertion


class ReadableBody(Protocol):
    """A body, as checks and captures read it."""

    @property
    def text(self) -> str: ...

    @property
    def json(self) -> Any:
        """ABSENT if it is not JSON."""

    @property
    def why_not_json(self) -> str: ...


class Result(NamedTuple):
    """An assertion's entry in the record, and the key in the flow that asked for it."""

    entry: RecordedAssertion
    owner: Definition
    key: str

    @property
    def ok(self) -> bool:
        return self.entry.ok


def result(owner: Definition, key: str, kind: str, ok: bool, expected: Any, actual: Any, message: str) -> Result:
    return Result(RecordedAssertion(ok, kind, expected, actual, message), owner, key)
