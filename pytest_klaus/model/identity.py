"""What makes two executions those of the same flow, or of the same step."""

import re
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

# In place of an iteration's number: all iterations of a loop taken together.
WHOLE_LOOP = 0

# The flow of `klaus req`.
SINGLE = "(single)"

_OUTER_LOOP_NUMBER = re.compile(r" \(pass \d+\)(?= / )")


class FlowId(NamedTuple):
    name: str
    # None on a line of the TypeScript tool.
    file: str | None = None
    iteration: int | None = None
    param: str | None = None
    env: str | None = None

    @property
    def title(self) -> str:
        row = "" if self.iteration is None else f" #{self.iteration}"
        return self.name + row + ("" if self.param is None else f"[{self.param}]")


class StepId(NamedTuple):
    flow: FlowId
    step: str
    loop: int | None = None

    @property
    def title(self) -> str:
        return self.step if self.loop is None else f"{self.step} (pass {self.loop})"

    @property
    def row_name(self) -> str:
        """Which data row, parameter and pass it is. Empty for a step that runs once."""
        parts = (("row", self.flow.iteration), ("parameter", self.flow.param), ("pass", self.loop))
        return ", ".join(f"{word} {value}" for word, value in parts if value is not None)

    def in_flow(self, **changes: Any) -> "StepId":
        return self._replace(flow=self.flow._replace(**changes))


# A record's identity as a plain tuple, for loops over every line of history.
flow_fields = attrgetter("flow", "file", "iteration", "param", "env")
step_fields = attrgetter("flow", "file", "iteration", "param", "env", "step", "loop")


def flow_id(record: Any) -> FlowId:
    return FlowId._make(flow_fields(record))


def step_id(record: Any) -> StepId:
    return StepId(flow_id(record), record.step, record.loop)


def without_loop_numbers(step: str) -> str:
    """An inner step's name, without the " (pass N)" of the loops around it."""
    return _OUTER_LOOP_NUMBER.sub("", step)


def distinct_titles(flows: Iterable[FlowId]) -> dict[FlowId, str]:
    """Each flow's title, with its file or its environment where another flow has that title too."""
    titles = {flow: flow.title for flow in flows}
    for field in ("file", "env"):
        spellings = Counter(title for title, _ in {(title, getattr(flow, field)) for flow, title in titles.items()})
        for flow, title in titles.items():
            if spellings[title] > 1 and getattr(flow, field):
                titles[flow] = f"{title} ({getattr(flow, field)})"
    return titles
