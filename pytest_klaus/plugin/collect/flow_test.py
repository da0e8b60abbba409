"""What the plugin knows about one collected flow. It lies in the stash of the flow's item."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import TracebackType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.masking.replacing import mask_text

if TYPE_CHECKING:
    from pytest_klaus.engine.engine import Fixtures
    from pytest_klaus.flow.cases import Case
    from pytest_klaus.masking.secrets import Secrets
    from pytest_klaus.model.outcomes import FlowOutcome


@dataclass(eq=False, repr=False)
class FlowTest:
    case: "Case"
    # The fixtures that the flow and those it needs ask for.
    requested: list[str]
    # The id of its fixture parameters, not masked, and which of the flow's tests this is.
    param: tuple[str, int] | None = None
    tests_in_file: int = 1
    # Set once the session's tests are chosen.
    key: str = ""
    position: int = 0
    # These three are reset when the test is rerun. pytest's reports may still overrule `outcome`.
    outcome: "FlowOutcome | None" = None
    needed: "list[FlowOutcome]" = field(default_factory=list)
    # Why the flows that it needs went wrong.
    causes: list[str] = field(default_factory=list)
    # Where --pdb is to stop, if the app raised.
    app_traceback: TracebackType | None = None
    has_run: bool = False

    @property
    def line(self) -> int:
        return self.case.flow.written.line("name")

    def masked_param(self, secrets: "Secrets") -> str | None:
        """Parameters that are secrets all mask to the same text, so they get the test's number too.

        Guesses are left alone: they depend on which tests came first, and the test's identity must not.
        """
        if self.param is None:
            return None
        text, number = self.param
        masked = mask_text(text, secrets.declared)
        return text if masked == text else f"{masked} ({number})"

    def variables(self, fixture_values: Mapping[str, Any]) -> "Fixtures":
        if not isinstance(given := fixture_values["klaus_vars"], Mapping):
            pytest.fail(
                f"the fixture klaus_vars must give a dict of variables, not {type(given).__name__}", pytrace=False
            )
        return {name: fixture_values[name] for name in self.requested}, given


FLOW_TEST = pytest.StashKey[FlowTest]()


def flow_tests(items: list[pytest.Item]) -> list[tuple[pytest.Item, FlowTest]]:
    return [(item, item.stash[FLOW_TEST]) for item in items if FLOW_TEST in item.stash]


def function_using(fixtures: list[str]) -> Callable[..., None]:
    """An empty test function that asks for `fixtures`.

    It is not in items.py, since pytest would then show its own frames in tracebacks.
    """

    @pytest.mark.usefixtures(*fixtures)
    def flow(request: pytest.FixtureRequest) -> None:
        pass

    return flow
