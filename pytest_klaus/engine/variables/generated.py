"""`newUuid` and the like, and what fixtures give. A step's line has those that it used, for a replay."""

import re
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pytest_klaus.base.values import dump_json
from pytest_klaus.model.records import MASK, OF_A_FIXTURE, StepRecord, timestamp

GENERATORS: dict[str, Callable[[], Any]] = {
    "newUuid": lambda: str(uuid.uuid4()),
    "newDate": lambda: timestamp(datetime.now(UTC)),
    "newTimestamp": lambda: time.time_ns() // 1_000_000,
}
# The prefix under which a value generated in a flow's `vars` is recorded.
OF_A_FLOW = "vars."
# A replay does not compare origins, and a free port would change a recording with each run.
_ORIGIN = re.compile(r"\w+://[^/]*/?")
_MAX_FIXTURE_BYTES = 2**16


def is_an_origin(name: str, value: Any) -> bool:
    return name in ("baseUrl", "wsUrl") or (isinstance(value, str) and _ORIGIN.fullmatch(value) is not None)


class Generated:
    """Each value is filed under the variable that is being set, or else under its generator's name."""

    variable: str | None = None

    def __init__(self) -> None:
        self.values: list[tuple[str, Any]] = []

    def next(self, generator: str) -> Any:
        self.values.append((self.variable or generator, value := GENERATORS[generator]()))
        return value

    def of_fixture(self, name: str, value: Any) -> Any:
        """Takes note that a template has read `value`, and gives the value to use."""
        if not is_an_origin(name, value) and all(key != OF_A_FIXTURE + name for key, _ in self.values):
            self._keep(OF_A_FIXTURE + name, value)
        return value

    def of_function(self, name: str, call: Callable[[], Any]) -> Any:
        """For a fixture's function that takes no arguments, and so may give another value each time."""
        self._keep(self._key_of_function(name), value := call())
        return value

    def _key_of_function(self, name: str) -> str:
        return f"{OF_A_FIXTURE}{name}()" + (f" for {self.variable}" if self.variable else "")

    def _keep(self, key: str, value: Any) -> None:
        self.values.append((key, value if len(dump_json(value)) <= _MAX_FIXTURE_BYTES else MASK))

    def hide(self, variable: str) -> None:
        """Keeps the values generated for a secret variable out of history."""
        self.values = [(key, MASK if key == variable else value) for key, value in self.values]

    def describe(self, record: StepRecord) -> None:
        if self.values:
            by_key: dict[str, list[Any]] = {}
            for key, value in self.values:
                by_key.setdefault(key, []).append(value)
            record.generated = by_key
