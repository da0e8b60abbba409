"""A flow file as a module, and each of its cases as a function. Other node types would miss fixtures.

Leans on giving an item other `fixturenames`, so that a replay keeps the tests' ids but sets up no app.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import pytest

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.files import from_os, shown_path
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.identity import FlowId
from pytest_klaus.plugin.collect.flow_test import FLOW_TEST, FlowTest, function_using
from pytest_klaus.plugin.compat.fixtures import as_subclass
from pytest_klaus.plugin.run import subtests
from pytest_klaus.plugin.run.failure_reports import FlowFailed, representation
from pytest_klaus.plugin.run.session import FlowSession
from pytest_klaus.render.failure import flow_headline, flow_text
from pytest_klaus.render.text import clipped, printable

_MARKER_NAME = re.compile(r"[^\W_][\w.+/-]*")
# As markers these would change how the test runs. A tag only labels.
_ACTIVE_MARKERS = frozenset(
    {"skip", "skipif", "xfail", "timeout", "parametrize", "usefixtures", "filterwarnings", "flaky", "asyncio", "anyio"}
    | {"parameterize", "parametrise", "parameterise", "repeat", "forked", "xdist_group", "order", "dependency"}
)


class FlowFile(pytest.Module):
    def __init__(self, *, flow_session: FlowSession, **arguments: Any) -> None:
        path = arguments["path"]
        if from_os(str(path)) != str(path):
            # The locale could not decode its name, and pytest's cache and xdist crash on what is left in its place.
            arguments["nodeid"] = _encodable(shown_path(path, arguments["parent"].config.rootpath))
        super().__init__(**arguments)
        self.flow_session = flow_session
        self.obj = ModuleType(self.path.stem)
        self.obj.__file__ = str(self.path)

    def collect(self) -> list["FlowItem"]:
        items = list(self._items())
        for item in items:
            item.stash[FLOW_TEST].tests_in_file = len(items)
            if not self.flow_session.is_live:
                self._spare_fixtures(item)
        return items

    def _spare_fixtures(self, item: "FlowItem") -> None:
        """The app and the fixtures of `call` steps are not set up, but their parameters still name the test."""
        test = item.stash[FLOW_TEST]
        test.requested = self.flow_session.fixtures_of(test.case)
        lean = FlowItem.from_parent(self, name=item.name, callobj=function_using([*test.requested, "klaus_vars"]))
        item.fixturenames = lean.fixturenames

    def _items(self) -> Iterator["FlowItem"]:
        apps = self.flow_session.app_fixtures
        for case in self.flow_session.cases(self.path):
            name, requested = _item_name(case), case.fixture_names
            function = function_using([*requested, "klaus_vars", "klaus_app"])
            may_have_parameters = requested or apps.may_have_parameters(self.path.parent)
            items = self._one_per_parameter(name, function) if may_have_parameters else []
            if not (requested or items):
                apps.folders_without_parameters.add(self.path.parent)
            for number, item in enumerate(items, 1):
                yield item.for_flow(FlowTest(case, requested, (item.callspec.id, number)))
            if not items:
                yield FlowItem.from_parent(self, name=name, callobj=function).for_flow(FlowTest(case, requested))

    def _one_per_parameter(self, name: str, function: Callable[..., None]) -> list["FlowItem"]:
        """Empty if the flow has no parameters. pytest applies them only to functions that it collects itself."""
        vars(function)["__test__"] = True
        setattr(self.obj, name, function)
        try:
            made = self.ihook.pytest_pycollect_makeitem(collector=self, name=name, obj=function)
            items = [item for item in made if hasattr(item, "callspec")] if isinstance(made, list) else []
            return as_subclass(items, FlowItem)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            why = f"{type(error).__name__}: {clipped(str(error), 200)}"
            self.flow_session.warn(f"pytest_generate_tests cannot parametrize flows ({why}); each stays one test")
            return []

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        if isinstance(excinfo.value, DefinitionError):
            return representation(excinfo, *self.flow_session.loading.explain(excinfo.value, self))
        return super().repr_failure(excinfo)


def _item_name(case: Case) -> str:
    """pytest reads `[` and `::` in an id as its own syntax."""
    name = printable(re.sub(":{2,}", ":", case.flow.name.replace("[", "(").replace("]", ")")).removeprefix(":"))
    return FlowId(_encodable(name) or "flow", iteration=case.iteration).title


def _encodable(part_of_id: str) -> str:
    """Escapes what the locale cannot encode, since pytest puts a test's id into an OS variable."""
    return part_of_id.encode(sys.getfilesystemencoding(), "backslashreplace").decode(sys.getfilesystemencoding())


class FlowItem(pytest.Function):
    @property
    def _test(self) -> FlowTest:
        return self.stash[FLOW_TEST]

    @property
    def _flow_session(self) -> FlowSession:
        return cast(FlowFile, self.parent).flow_session

    def for_flow(self, test: FlowTest) -> "FlowItem":
        self.stash[FLOW_TEST] = test
        self.add_marker("klaus")
        for tag in test.case.flow.written.tags:
            self.extra_keyword_matches.add(tag)
            if _MARKER_NAME.fullmatch(tag) and tag not in _ACTIVE_MARKERS:
                self.add_marker(self._flow_session.marker(tag))
        return self

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._test.line - 1, self.name

    def setup(self) -> None:
        __tracebackhide__ = True
        self._flow_session.current.begin(self._test)
        super().setup()
        if not self._flow_session.is_live:
            self.funcargs["klaus_app"] = {}
        self._flow_session.app_fixtures.apps(self.funcargs["klaus_app"])

    def runtest(self) -> None:
        # This frame is printed by --full-trace and --showlocals, so it holds nothing unmasked.
        outcome, interruption = self._flow_session.execute(self, self._test)
        if outcome.steps and self._flow_session.wants_subtests(self):
            subtests.report_steps(self, outcome.steps)
        if interruption:
            raise interruption
        if outcome.record.went_wrong:
            raise FlowFailed(flow_headline(outcome)).with_traceback(self._test.app_traceback)
        if outcome.record.status == "skipped":
            pytest.skip("every step was skipped")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        outcome = self._test.outcome
        if outcome is None or not outcome.record.went_wrong:
            return super().repr_failure(excinfo)
        raised = [] if isinstance(excinfo.value, FlowFailed) else [printable(excinfo.exconly())]
        text = "\n\n".join([*raised, flow_text(outcome), *self._test.causes])
        shown = representation(excinfo, text, flow_headline(outcome))
        line = next((step.line for step in outcome.steps if step.went_wrong), self._test.line)
        shown.reprcrash.path, shown.reprcrash.lineno = str(self.path), line
        return shown
