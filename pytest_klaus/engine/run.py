"""One run in one process: its secrets, its connections, and the flows that others need."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_klaus.engine.context import Context, Shared
from pytest_klaus.engine.git import git_state
from pytest_klaus.engine.interrupts import Stops
from pytest_klaus.engine.recording import Recorder
from pytest_klaus.engine.runner import Publish, Runner
from pytest_klaus.engine.scope import Scope, os_variable
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.loader import credential_variables
from pytest_klaus.flow.references import named_variables
from pytest_klaus.language import template
from pytest_klaus.outcomes import UNFINISHED, FlowOutcome
from pytest_klaus.records import Git, worst

Fixtures = Sequence[Mapping[str, Any]]


@dataclass(repr=False)
class Execution:
    outcome: FlowOutcome
    captures: dict[str, Any] = field(default_factory=dict)
    interruption: BaseException | None = None
    # The outcomes of the flows that it needed, as far as they ran.
    needed: list[FlowOutcome] = field(default_factory=list)


def pending_outcome(case: Case) -> FlowOutcome:
    """The outcome of a flow that never got to its end."""
    return FlowOutcome(case.key, case.flow.name, case.file, "error", case.iteration, problem=UNFINISHED)


class Run:
    def __init__(
        self,
        run_id: str,
        folder: Path,
        variables: Mapping[str, str],
        secrets: Secrets,
        publish: Publish,
        *,
        allow_protected: bool,
    ) -> None:
        self._secrets = secrets
        # Flows that others need are shared, so they stop with the run and not with whichever flow started them.
        self.stops = Stops()
        self._run_id = run_id
        self._folder = folder
        self._variables = variables
        self._publish = publish
        self._allow_protected = allow_protected
        self._shared = Shared(self._secrets)
        self._git: Git | None = None
        self._unread: list[Case] = []
        self._secret_names: defaultdict[Case, set[str]] = defaultdict(set)
        self._prerequisites: dict[Case, threading.Lock] = {}
        self._executions: dict[Case, Execution] = {}

    def admit(self, case: Case) -> None:
        """Called for each collected case before any runs. What a flow calls secret is so in the flows it needs."""
        family = case.with_needs()
        names = {name for member in family for name in member.flow.secret_names}
        for member in family:
            if member not in self._secret_names:
                self._unread.append(member)
            self._secret_names[member].update(names, member.config.secrets, credential_variables(member.config.http))
        for needed in family[:-1]:
            self._prerequisites.setdefault(needed, threading.Lock())

    def get_ready(self) -> None:
        """Fills the run's secrets from all admitted cases. Called on the main thread, before the first request."""
        unread, self._unread = self._unread, []
        if unread:
            self._git = git_state(self._folder)
        for case in unread:
            settings = (settings.node for settings in (case.config.http, case.flow.written.http) if settings)
            names = case.environment.variables.union(
                *case.flow.step_variables.values(), *(named_variables(node, []) for node in settings)
            )
            for name in names:
                if name.startswith(template.OS_PREFIX):
                    os_variable(name, self._secrets, case.config.mask.reveal)
            self._scope(case, ()).learn_secrets()

    def forget_failures(self, case: Case) -> None:
        """Before a rerun: the flows that it needs and that went wrong get another try as well."""
        for member in case.with_needs():
            if member in self._executions and self._executions[member].outcome.went_wrong:
                del self._executions[member]

    def execute(self, case: Case, fixtures: Fixtures, stops: Stops) -> Execution:
        if case.environment.protected is True and not self._allow_protected:
            return self._refused(case)
        done: dict[Case, Execution] = {}
        interruption = None
        for member in case.with_needs():
            prerequisites = [done[needed] for needed in member.needs]
            if member in self._prerequisites:
                with self._prerequisites[member]:
                    if member not in self._executions:
                        self._executions[member] = self._execute(
                            member, prerequisites, fixtures, self.stops, interruption
                        )
                    done[member] = self._executions[member]
            else:
                done[member] = self._execute(member, prerequisites, fixtures, stops, interruption)
            interruption, done[member].interruption = done[member].interruption or interruption, None
        own = done.pop(case)
        return Execution(own.outcome, {}, interruption, [execution.outcome for execution in done.values()])

    def close(self) -> None:
        self._shared.close()

    def _scope(self, case: Case, fixtures: Fixtures) -> Scope:
        return Scope(case, self._variables, fixtures, self._secrets, self._secret_names[case])

    def _refused(self, case: Case) -> Execution:
        outcome = pending_outcome(case)
        name = case.environment.name
        outcome.problem = f'the environment "{name}" is protected: nothing is sent without --allow-protected'
        return Execution(outcome)

    def _execute(
        self,
        case: Case,
        prerequisites: list[Execution],
        fixtures: Fixtures,
        stops: Stops,
        interruption: BaseException | None,
    ) -> Execution:
        protection = False if self._allow_protected else case.environment.protected
        if protection is True:
            return self._refused(case)
        started = time.perf_counter()
        scope = self._scope(case, fixtures)
        for prerequisite in prerequisites:
            scope.captures.update(prerequisite.captures)
        scope.learn_secrets()
        context = Context(case, scope, self._shared, read_only=bool(protection))
        runner = Runner(context, Recorder(context, self._run_id, self._git, self._secrets), self._publish, stops)
        outcome = pending_outcome(case)
        broken = next((prerequisite.outcome for prerequisite in prerequisites if prerequisite.outcome.went_wrong), None)
        outcome.problem = f'it needs the flow "{broken.name}" ({broken.file}), which did not pass' if broken else ""
        if broken:
            runner.skip_all(outcome.problem)
        runner.interruption = interruption
        runner.run()
        outcome.steps = runner.outcomes
        outcome.status = broken.status if broken else worst({step.status for step in outcome.steps})
        if runner.interruption and not outcome.went_wrong:
            outcome.status, outcome.problem = "error", "the flow was interrupted"
        outcome.duration_ms = round((time.perf_counter() - started) * 1000, 2)
        return Execution(outcome, scope.captures, runner.interruption)
