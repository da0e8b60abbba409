"""Executes the flows of one process. It holds what they share: secrets, connections and needed flows."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import compact
from pytest_klaus.engine.context import Context, Python, Shared, default_urls
from pytest_klaus.engine.execution import Execution, Executions, FlowCheck, Prerequisites
from pytest_klaus.engine.interrupts import CtrlC, Stops
from pytest_klaus.engine.journal import Journal
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.engine.responder import FlowResponder, RunResponder
from pytest_klaus.engine.runner import Runner
from pytest_klaus.engine.variables.credential_uses import Uses, credential_uses, with_inner_captures
from pytest_klaus.engine.variables.python_values import ByIdentity
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.request_rules import credential_variables
from pytest_klaus.language.condition import parse_condition
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.git import git_state
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import MASK, Git, StepRecord, worst
from pytest_klaus.transport.deadline import Stop

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps
    from pytest_klaus.transport.loop import Loop

# Takes each masked record as its step ends.
Emit = Callable[[Case, StepRecord], None]
Fixtures = Sequence[Mapping[str, Any]]


class EngineOptions(NamedTuple):
    allow_protected: bool = False
    # A run from the UI refuses every protected environment, also a read-only one, whatever `allow_protected` says.
    is_for_ui: bool = False
    responder: RunResponder = RunResponder()
    secrets: Secrets | None = None
    # pytest's, if it is not the working folder.
    rootdir: Path | None = None
    step_began: Callable[[StepId], None] = lambda _: None
    # The event loop on which the function of a fixture must run, if not ours.
    loop_for_call: Callable[[str], "Loop | None"] = lambda _: None


class Engine:
    def __init__(
        self, run_id: str, folder: Path, variables: Mapping[str, str], emit: Emit, options: EngineOptions
    ) -> None:
        self.secrets = Secrets() if options.secrets is None else options.secrets
        # Flows that others need are shared, so they stop with the run and not with whichever flow started them.
        self.stops = Stops()
        # Each gives a feature's check for an execution of a flow, or None.
        self.checks: list[Callable[[Context], FlowCheck | None]] = []
        # For each flow that is to stop early, the name of its last step. It still runs whole for flows that need it.
        self.until: dict[Case, str] = {}
        self.run_id = run_id
        self.responder = options.responder
        self.folder = folder
        self.rootdir = options.rootdir or folder
        self._variables = variables
        self._emit = emit
        self._options = options
        self._shared = Shared(self.secrets)
        self._unread: list[Case] = []
        self._secret_names: defaultdict[Case, set[str]] = defaultdict(set)
        self._credential_uses: defaultdict[Case, Uses] = defaultdict(dict)
        self._prerequisites = Prerequisites()
        self._names = cache(_template_names)

    @cached_property
    def git(self) -> Git | None:
        return git_state(self.folder)

    def admit(self, case: Case) -> None:
        """Registers a collected case before any runs. A flow's `secrets` also apply to the flows that it needs."""
        family = case.with_needs()
        flows = [flow for member in family for flow in member.flow.with_inner]
        names = {name for flow in flows for name in flow.secret_names}
        for member in family:
            if member not in self._secret_names:
                self._unread.append(member)
            declared = self._secret_names[member]
            of_auth = (name for settings in member.shared_http for name in credential_variables(settings))
            declared |= with_inner_captures({*names, *member.config.secrets, *of_auth}, flows)
            uses = self._credential_uses[member]
            for name, rank in credential_uses(flows, member, declared).items():
                uses[name] = max(rank, uses.get(name, rank))
        for needed in family[:-1]:
            self._prerequisites.add(needed)

    def learn_secrets(self) -> None:
        """Learns the secrets of all admitted cases. Called on the main thread, before the first request."""
        unread, self._unread = self._unread, []
        for case in unread:
            self._scope(case, ()).learn_secrets(case.environment.variables | _template_names(case))

    def learn_fixtures(self, case: Case, fixtures: Fixtures) -> None:
        """Learns the secrets among fixture values, even if the flow never gets to run."""
        self._scope(case, fixtures).learn_secrets()

    def masker_for(self, case: Case) -> Masker:
        return Masker(self.secrets, case.config.mask.rules)

    def is_needed(self, case: Case) -> bool:
        return case in self._prerequisites

    def forget_failures(self, case: Case) -> None:
        """Before a rerun: the flows that it needs and that went wrong get another try as well."""
        for member in case.with_needs():
            self._prerequisites.forget_failures(member)

    def execute(
        self,
        case: Case,
        fixtures: Fixtures,
        stops: Stops,
        param: str | None = None,
        variables: Mapping[str, Any] | None = None,
        apps: "Apps | None" = None,
        caller: str | None = None,
    ) -> Executions:
        """`param` is the masked id of the test's fixture parameters. `variables` beat those of the command line.

        `caller` names the Python test that runs the flow, if one does.
        """
        if self._protection(case) is True:
            return Executions([], self._refused(case, param))
        interruptions: list[BaseException] = []
        done: dict[Case, Execution] = {}
        captures: dict[Case, dict[str, Any]] = {}
        responders = self.responder.for_flows(case, param)
        for member in case.with_needs():
            urls: dict[str, str] = {}
            scope = self._scope(member, [*fixtures, urls], variables)
            inherited = _merged(captures[needed] for needed in member.needs)
            scope.captures.update(inherited)
            if apps:
                urls.update(default_urls(apps, member, scope))
            elif not (scope.has("baseUrl") or "baseUrl" in member.flow.written.vars):
                urls.update(item for item in self.responder.default_urls().items() if not scope.has(item[0]))
            for_inner = {flow: _merged(map(captures.__getitem__, needs)) for flow, needs in member.inner_needs.items()}
            wrong = (done[needed] for needed in member.all_needs if done[needed].went_wrong)
            broken = min(wrong, key=lambda execution: execution.is_usable, default=None)
            own_param = param if member is case or member.fixture_names else None
            called = _called_fixtures(member, fixtures)
            python = Python(called, self._await, apps.start if apps and urls else None, caller)
            context = Context(
                member, own_param, scope, self._shared, python, apps, read_only=bool(self._protection(member))
            )
            execute = partial(self._execute, context, responders[member], for_inner, broken, interruptions)
            until = self.until.get(member) if member is case else None
            if member in self._prerequisites and until is None:
                inputs = (
                    self._inputs(member, scope),
                    compact(list(for_inner.values())),
                    broken,
                    apps and apps.identity,
                    responders[member].identity,
                    *map(ByIdentity, called.values()),
                )
                done[member] = self._prerequisites.shared(member, inputs, partial(execute, self.stops))
            if member not in done or (member is case and done[member].param != param):
                done[member] = execute(stops, until)
            captures[member] = inherited | done[member].captures
        own = done.pop(case)
        return Executions(list(done.values()), own, interruptions[-1] if interruptions else None)

    def context_without_steps(self, case: Case, variables: Mapping[str, Any]) -> Context:
        """For checking and recording requests that no flow sends, and for fetching a document."""
        self.admit(case)
        self.learn_secrets()
        python, is_protected = Python({}, self._await, None, None), bool(self._protection(case))
        return Context(case, None, self._scope(case, [variables]), self._shared, python, None, read_only=is_protected)

    def checks_for(self, context: Context) -> tuple[list[FlowCheck], Recorder]:
        """The features' checks for one execution, and the recorder that applies them."""
        checks = [*filter(None, (make(context) for make in self.checks if self.responder.has_answers))]
        settings, max_bytes = context.case.config.mask, context.case.config.history.max_body_bytes
        declared = None if settings.credentials else Masker(self.secrets, settings.declared_rules)
        masker = context.scope.masker
        return checks, Recorder(self.run_id, masker, checks, git=self.git, max_bytes=max_bytes, history_masker=declared)

    def loop(self) -> "Loop":
        """The event loop that ASGI apps and `call` steps share."""
        return self._shared.transports.loop()

    def close(self) -> None:
        self._shared.close()

    def _await(self, fixture: str, awaitable: Awaitable[Any], stop: Stop) -> Any:
        return (self._options.loop_for_call(fixture) or self.loop()).run(awaitable, stop)

    def _scope(self, case: Case, fixtures: Fixtures, variables: Mapping[str, Any] | None = None) -> Scope:
        given = {**self._variables, **(variables or {})}
        return self.responder.scope(
            case, given, fixtures, self.secrets, self._secret_names[case], self._credential_uses[case]
        )

    def _inputs(self, case: Case, scope: Scope) -> Hashable:
        """The values of the variables that the flow reads. A needed flow runs again only if these differ."""
        return tuple(map(scope.fingerprint, sorted(self._names(case))))

    def _protection(self, case: Case) -> bool | str:
        if self._options.is_for_ui:
            return bool(case.environment.protected)
        is_replay = self.responder.has_answers and not self.responder.is_live
        return False if self._options.allow_protected or is_replay else case.environment.protected

    def _refused(self, case: Case, param: str | None) -> Execution:
        remedy = "from the UI; use a terminal" if self._options.is_for_ui else "without --allow-protected"
        problem = f'the environment "{case.environment.name}" is protected: nothing is sent {remedy}'
        return Execution(case, param, datetime.now(UTC), "error", problem=problem)

    def _execute(
        self,
        context: Context,
        responder: FlowResponder,
        needed_captures: Mapping[Flow, dict[str, Any]],
        broken: Execution | None,
        interruptions: list[BaseException],
        stops: Stops,
        until: str | None = None,
    ) -> Execution:
        """`broken` is a flow that it needs and that went wrong. `interruptions` is added to."""
        case, param, scope = context.case, context.flow_id.param, context.scope
        if self._protection(case) is True:
            return self._refused(case, param)
        execution = Execution(case, param, datetime.now(UTC), "error")
        started = time.perf_counter()
        scope.answer_with(responder.start())
        scope.learn_secrets()
        checks, recorder = self.checks_for(context)
        execution.checks = checks
        with CtrlC() as ctrl_c:
            journal = Journal(recorder, checks, self._options.step_began, partial(self._emit, case), ctrl_c)
            journal.interruption = interruptions[-1] if interruptions else None
            runner = Runner(case.flow, context, journal, stops, responder, needed_captures)
            if broken:
                execution.reason = (
                    f'it needs the flow "{broken.case.flow.name}" ({broken.case.file}), which did not pass'
                )
            is_blocked = broken is not None and not broken.is_usable
            if case.flow.written.vars and not is_blocked:
                execution.problem = self._set_variables(runner, case, scope)
            journal.abandoned = execution.reason if is_blocked else None
            journal.abandoned = journal.abandoned or (execution.problem and "the flow's vars could not be set")
            runner.run(until)
        execution.steps = journal.results
        if not execution.problem:
            execution.status = worst({broken.status if broken else "skipped", *(s.status for s in journal.results)})
            execution.is_usable = not (is_blocked or runner.has_gone_wrong or journal.interruption)
        if journal.interruption:
            interruptions.append(journal.interruption)
            execution.was_interrupted = True
            if not execution.went_wrong:
                execution.status, execution.problem = "error", "the flow was interrupted"
        execution.captures = runner.captures
        if case.iteration:
            hidden = {name: MASK for name in case.row if scope.credential_uses.get(name) is Rank.CREDENTIAL}
            execution.row = scope.masker.value({**case.row, **hidden})
        execution.warnings = [scope.masker.text(warning) for warning in scope.warnings]
        execution.duration_ms = round((time.perf_counter() - started) * 1000, 2)
        return execution

    def _set_variables(self, runner: Runner, case: Case, scope: Scope) -> str | None:
        """Returns the masked error, if the flow's `vars` cannot be set."""
        try:
            runner.set_variables()
        except StepError as error:
            return scope.masker.text(f"{case.file}:{case.flow.written.line('vars')}: {error}")
        return None


def _template_names(case: Case) -> frozenset[str]:
    """The variables that the flow's steps, conditions and settings name."""
    conditions = (step.condition for step in case.flow.steps if not step.has_expression_as_condition)
    compared = (parse_condition(condition).capture for condition in conditions if condition)
    shared = (named_variables(settings.node, []) for settings in case.shared_http)
    return case.flow.variables.union(filter(None, compared), *shared)


def _merged(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for mapping in mappings for name, value in mapping.items()}


def _called_fixtures(case: Case, fixtures: Fixtures) -> dict[str, Any]:
    names = (name for flow in case.flow.with_inner for name in flow.called)
    return {name: layer[name] for name in names for layer in fixtures if name in layer}
