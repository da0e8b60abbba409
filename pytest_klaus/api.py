"""What the fixtures `klaus` and `klaus_session` give. It imports nothing, since every pytest run loads it.

PYTEST_DONT_REWRITE
"""

from collections.abc import Callable
from os import PathLike
from typing import Any


class FlowResult:
    """What `klaus.run` returns for a flow that did not go wrong."""

    def __init__(self, captures: dict[str, Any], steps: list[dict[str, Any]]) -> None:
        # Real values, which is why `repr` leaves them out.
        self.captures = captures
        # The masked history lines.
        self.steps = steps

    def __repr__(self) -> str:
        return f"<FlowResult of {len(self.steps)} steps, with captures {sorted(self.captures)}>"


class Klaus:
    """Runs flows from Python."""

    def __init__(self, run: Callable[[str | PathLike[str], dict[str, Any]], FlowResult | str]) -> None:
        self._run = run

    def run(self, path: str | PathLike[str], /, **variables: Any) -> FlowResult:
        """Runs the flow at `path`, from beside the test or else the rootdir. Raises AssertionError if it goes wrong."""
        __tracebackhide__ = True
        try:
            outcome = self._run(path, variables)
        finally:
            # --full-trace and --showlocals would print them.
            del variables
        if isinstance(outcome, str):
            raise AssertionError(outcome)
        return outcome

    def __repr__(self) -> str:
        return "<Klaus>"
