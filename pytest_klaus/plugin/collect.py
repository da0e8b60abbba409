"""A flow file as a module, and each of its cases as a function. Other node types would miss fixtures."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.engine.run import Fixtures
from pytest_klaus.errors import DefinitionError
from pytest_klaus.flow.cases import Case
from pytest_klaus.outcomes import FlowOutcome
from pytest_klaus.paths import from_os, shown_path
from pytest_klaus.plugin import subtests
from pytest_klaus.plugin.run_command import TAGS
from pytest_klaus.render.failure import flow_headline, flow_text
from pytest_klaus.render.text import printable, with_row

if TYPE_CHECKING:
    from pytest_klaus.plugin.session import FlowSession

_MARKER_NAME = re.compile(r"[^\W_][\w.+/-]*")
# As markers these would change how the test runs. A tag only labels.
_ACTIVE_MARKERS = frozenset(
    {"skip", "skipif", "xfail", "timeout", "parametrize", "usefixtures", "filterwarnings", "flaky", "asyncio", "anyio"}
    | {"parameterize", "parametrise", "parameterise", "repeat", "forked", "xdist_group", "order", "dependency"}
)


class FlowFailed(AssertionError):
    """Its text is the flow's headline."""


class FlowFile(pytest.Module):
    def __init__(self, *, flow_session: "FlowSession", **arguments: Any) -> None:
        path = arguments["path"]
        if from_os(str(path)) != str(path):
            # The locale could not decode its name, and pytest's cache and xdist crash on what is left in its place.
            arguments["nodeid"] = _encodable(shown_path(path, arguments["parent"].config.rootpath))
        super().__init__(**arguments)
        self.flow_session = flow_session
        self.obj = ModuleType(self.path.stem)
        self.obj.__file__ = str(self.path)

    def collect(self) -> Iterator["FlowItem"]:
        for case in self.flow_session.cases(self.path):
            requested = list(
                dict.fromkeys(name for member in case.with_needs() for name in member.flow.written.fixtures)
            )
            yield FlowItem.from_parent(
                self,
                name=_item_name(case),
                callobj=_function_using([*requested, "klaus_vars"]),
                case=case,
                requested=requested,
                flow_session=self.flow_session,
            )

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        if isinstance(excinfo.value, DefinitionError):
            return _briefly(excinfo, *self.flow_session.explain(excinfo.value))
        return super().repr_failure(excinfo)


def _item_name(case: Case) -> str:
    """pytest reads `[` and `::` in an id as its own syntax."""
    name = re.sub(":{2,}", ":", printable(case.flow.name).replace("[", "(").replace("]", ")")).removeprefix(":")
    return with_row(_encodable(name) or "flow", case.iteration)


def _encodable(part_of_id: str) -> str:
    """pytest puts a test's id into an OS variable."""
    return part_of_id.encode(sys.getfilesystemencoding(), "backslashreplace").decode(sys.getfilesystemencoding())


def _function_using(fixtures: list[str]) -> Callable[..., None]:
    @pytest.mark.usefixtures(*fixtures)
    def flow(request: pytest.FixtureRequest) -> None:
        pass

    return flow


def _briefly(excinfo: pytest.ExceptionInfo[BaseException], text: str, headline: str) -> Any:
    """Not a plain string, which pytest would print once more in its short summary on a CI machine."""
    shown = pytest.ExceptionInfo.from_exception(FlowFailed(text).with_traceback(excinfo.tb))
    representation = shown.getrepr(style="value", chain=False)
    if representation.reprcrash:
        representation.reprcrash.message = headline
    return representation


class FlowItem(pytest.Function):
    def __init__(self, *, case: Case, requested: list[str], flow_session: "FlowSession", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case = case
        self.requested = requested
        self.outcome: FlowOutcome | None = None
        # Why the flows that it needs went wrong.
        self.causes: list[str] = []
        self._flow_session = flow_session
        self.stash[TAGS] = case.flow.written.tags
        self.add_marker("klaus")
        for tag in case.flow.written.tags:
            self.extra_keyword_matches.add(tag)
            if _MARKER_NAME.fullmatch(tag) and tag not in _ACTIVE_MARKERS:
                flow_session.register_marker(tag)
                self.add_marker(tag)

    @property
    def line(self) -> int:
        return self.case.flow.written.line("name")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name

    def setup(self) -> None:
        self.outcome, self.causes = None, []
        self._flow_session.before_setup(self)
        super().setup()

    def fixture_variables(self, values: Mapping[str, Any]) -> Fixtures:
        if not isinstance(values["klaus_vars"], Mapping):
            kind = type(values["klaus_vars"]).__name__
            pytest.fail(f"the fixture klaus_vars must give a dict of variables, not {kind}", pytrace=False)
        return {name: values[name] for name in self.requested}, values["klaus_vars"]

    def runtest(self) -> None:
        # This frame is printed by --full-trace and --showlocals, so it holds nothing unmasked.
        self.outcome, interruption = self._flow_session.execute(self)
        if self.outcome.steps and self._flow_session.wants_subtests(self):
            subtests.report_steps(self, self.outcome.steps)
        if interruption:
            raise interruption
        if self.outcome.went_wrong:
            raise FlowFailed(flow_headline(self.outcome))
        if self.outcome.status == "skipped":
            pytest.skip("every step was skipped")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        if self.outcome is None or not self.outcome.went_wrong:
            return super().repr_failure(excinfo)
        raised = [] if isinstance(excinfo.value, FlowFailed) else [printable(excinfo.exconly())]
        text = "\n\n".join([*raised, flow_text(self.outcome), *self.causes])
        representation = _briefly(excinfo, text, flow_headline(self.outcome))
        line = next((step.line for step in self.outcome.steps if step.went_wrong), self.line)
        representation.reprcrash.path, representation.reprcrash.lineno = str(self.path), line
        return representation
