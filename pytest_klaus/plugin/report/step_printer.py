"""Prints what --klaus-show asks for, a flow at a time, so that the steps of flows that run at once do not mix."""

from collections.abc import Callable, Iterable

from pytest_klaus.model.identity import FlowId
from pytest_klaus.render.text import printable


class StepPrinter:
    def __init__(self) -> None:
        self._waiting: dict[FlowId, list[str]] = {}
        self._ready: list[str] = []

    def add(self, flow: FlowId, text: str) -> None:
        self._waiting.setdefault(flow, []).append(text)

    def release(self, flows: Iterable[FlowId] | None = None) -> None:
        """Makes the steps of these flows ready to print; by default those of all flows."""
        for flow in list(self._waiting) if flows is None else flows:
            if steps := self._waiting.pop(flow, None):
                self._ready.append("\n".join(["", printable(f"--- {flow.title} ({flow.file}) ---"), *steps]))

    def flush(self, write: Callable[[str], object]) -> None:
        while self._ready:
            write(self._ready.pop(0))
