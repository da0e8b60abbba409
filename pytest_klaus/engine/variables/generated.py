"""`newUuid` and the like. The values that a step has used go on its line, so that they can be repeated."""

import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pytest_klaus.model.records import MASK, StepRecord, timestamp

GENERATORS: dict[str, Callable[[], Any]] = {
    "newUuid": lambda: str(uuid.uuid4()),
    "newDate": lambda: timestamp(datetime.now(UTC)),
    "newTimestamp": lambda: time.time_ns() // 1_000_000,
}
# The prefix under which a value generated in a flow's `vars` is recorded.
OF_A_FLOW = "vars."


class Generated:
    """Each value is filed under the variable that is being set, or else under its generator's name."""

    variable: str | None = None

    def __init__(self) -> None:
        self.values: list[tuple[str, Any]] = []

    def next(self, generator: str) -> Any:
        self.values.append((self.variable or generator, value := GENERATORS[generator]()))
        return value

    def hide(self, variable: str) -> None:
        """Keeps the values generated for a secret variable out of history."""
        self.values = [(key, MASK if key == variable else value) for key, value in self.values]

    def describe(self, record: StepRecord) -> None:
        if self.values:
            by_key: dict[str, list[Any]] = {}
            for key, value in self.values:
                by_key.setdefault(key, []).append(value)
            record.generated = by_key
