"""Turns what the engine returns into outcomes: the lines of the run log, and failures in words."""

import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import as_text, counted, dump_json
from pytest_klaus.engine.engine import Engine
from pytest_klaus.engine.execution import Evidence, Execution, Executions, StepResult
from pytest_klaus.flow.cases import Case
from pytest_klaus.history.store import FOLDER
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import FlowId, flow_id
from pytest_klaus.model.outcomes import FlowOutcome, StepOutcome
from pytest_klaus.model.records import VERSION, JsonObject, StepRecord
from pytest_klaus.model.run_records import FlowRecord
from pytest_klaus.plugin.collect.flow_test import FlowTest
from pytest_klaus.render.failure import headline, needed_flow_text, repeated_error_text, step_text
from pytest_klaus.render.problems import location

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass
    from pytest_klaus.history.timeline import LatestExecutions

_SAID_BY_THE_OUTCOME = ("v", "runId", "flow", "step", "status", "durationMs", "kind")
_MAX_ROW_VALUE_BYTES = 1024
_MILLISECOND = timedelta(milliseconds=1)


class OutcomeBuilder:
    def __init__(self, run_id: str, folder: Path, secrets: Secrets, *, keeps_records: bool) -> None:
        self._run_id = run_id
        self._folder = folder
        self._secrets = secrets
        self._keeps_records = keeps_records
        self._started_at = datetime.now(UTC)
        self._first_with_error: dict[str, FlowId] = {}
        self._numbers = itertools.count(1)

    def outcome(self, execution: Execution, test: FlowTest) -> FlowOutcome:
        """`execution` is that of the test's flow, or of one that it needs."""
        case = execution.case
        started_at = execution.started_at.replace(microsecond=execution.started_at.microsecond // 1000 * 1000)
        record = FlowRecord(
            v=VERSION,
            run_id=self._run_id,
            # The reporter fills in the part's id.
            part="0",
            started_at=started_at,
            flow=case.flow.name,
            status=execution.status,
            key=test.key,
            execution=next(self._numbers),
            duration_ms=execution.duration_ms,
            file=case.file or None,
            env=case.environment.name,
            iteration=case.iteration,
            param=execution.param,
            problem=execution.problem,
            reason=execution.reason,
            needed=case is not test.case,
            interrupted=execution.was_interrupted,
        )
        for step in execution.steps:
            record.steps.setdefault(step.status, []).append((step.started_at - started_at) // _MILLISECOND)
        steps = [self._step(execution, step) for step in execution.steps]
        row = execution.row if steps else None
        record.row = row and _for_the_run_log(row)
        outcome = FlowOutcome(record, steps, test.position, row if execution.went_wrong else None)
        for check in execution.checks:
            check.after_flow(execution.steps, outcome)
        return outcome

    def not_loaded(self, file: str, key: str, why: str) -> FlowOutcome:
        number = next(self._numbers)
        record = FlowRecord(VERSION, self._run_id, "0", datetime.now(UTC), file, "error", key, number, file=file)
        return FlowOutcome(replace(record, problem=why))

    def _step(self, execution: Execution, result: StepResult) -> StepOutcome:
        outcome = StepOutcome(result.id.title, result.status, result.duration_ms, result.line, cause=result.cause)
        if shown := result.evidence.record if result.evidence else result.skipped:
            outcome.headline = headline(shown)
            if result.evidence:
                outcome.text = self._text(execution, result.evidence)
                place = next(iter(result.evidence.assertion_places), result.evidence.step_place)
                outcome.place = shown_path(place.file, self._folder), place.line
            if self._keeps_records:
                outcome.details = {key: v for key, v in shown.as_json().items() if key not in _SAID_BY_THE_OUTCOME}
        return outcome

    def _text(self, execution: Execution, evidence: Evidence) -> str:
        record = evidence.record
        if record.error and not record.response and not record.assertions and record.kind != "flow":
            first = self._first_with_error.setdefault(as_text(record.error) + (record.traceback or ""), flow_id(record))
            if first != flow_id(record):
                return repeated_error_text(record, evidence.step_place, self._folder, first)
        has_exchange = record.kind not in ("flow", "check") and (record.request or not record.loop)
        if record.replayed and not record.response:
            # The replay had no recording for the step, so there is nothing to compare with an earlier run.
            has_exchange = False
        last_pass = self.last_pass(execution.case, record) if has_exchange else None
        heading, _, rest = step_text(
            record, evidence.step_place, evidence.assertion_places, self._folder, last_pass
        ).partition("\n")
        called = (f"  called from {location(place, self._folder)}" for place in reversed(evidence.callers))
        noisy = [found.path for found in last_pass.noise] if last_pass else []
        advice = (line for check in execution.checks for line in check.advice(record, noisy))
        return "\n".join([heading, *called, rest, *advice])

    @cached_property
    def _passes(self) -> "LatestExecutions":
        from pytest_klaus.history.reader import Reader
        from pytest_klaus.history.timeline import passes_before

        return passes_before(Reader(self._folder / FOLDER), self._started_at)

    def last_pass(self, case: Case, record: StepRecord) -> "LastPass | None":
        from pytest_klaus.history.baselines import since_last_pass

        try:
            return since_last_pass(self._passes, record, Masker(self._secrets, case.config.mask.rules))
        except Exception:
            # Whatever state history is in, it cannot change a run.
            return None


def _for_the_run_log(row: JsonObject) -> JsonObject:
    """The data row as the run log keeps it: without large values."""
    shown = {}
    for name, value in row.items():
        size = len(dump_json(value))
        shown[name] = f"({counted(size, 'byte')})" if size > _MAX_ROW_VALUE_BYTES else value
    return shown


class SharedOutcomes:
    def __init__(self, engine: Engine, builder: OutcomeBuilder, warn: Callable[[str], None]) -> None:
        # The selected flows. Each has a test of its own, which shows its failure in full.
        self.selected: set[Case] = set()
        self._engine = engine
        self._builder = builder
        self._warn = warn
        self._shared: dict[Execution, FlowOutcome] = {}

    def take(self, result: Executions, test: FlowTest) -> FlowOutcome:
        """The flow's own outcome. An execution that several tests share is worded and reported once."""
        for execution in result.needed:
            if is_new := execution not in self._shared:
                self._shared[execution] = self._builder.outcome(execution, test)
                test.needed.append(self._shared[execution])
            if any(step.went_wrong for step in self._shared[execution].steps):
                in_full = is_new and execution.case not in self.selected
                test.causes.append(needed_flow_text(self._shared[execution], in_full=in_full))
        for execution in (*result.needed, result.own):
            for warning in execution.warnings:
                self._warn(f"{execution.case.file}: {warning}")
        needs = [self._shared[execution].record.execution for execution in result.needed]
        if known := self._shared.get(result.own):
            record = replace(known.record, key=test.key, needed=False, needs=needs, expected_to_fail=False)
            return replace(known, record=record)
        outcome = self._builder.outcome(result.own, test)
        outcome.record.needs = needs
        if self._engine.is_needed(test.case):
            self._shared[result.own] = outcome
        return outcome

    def is_first(self, execution: Execution, outcome: FlowOutcome) -> bool:
        """False if an earlier test has had the execution, and `outcome` is only a copy."""
        return self._shared.get(execution, outcome) is outcome
