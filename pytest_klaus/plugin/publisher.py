"""Takes each step as it ends: words a failure, and hands the record on."""

from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_klaus.engine import masking
from pytest_klaus.engine.runner import CONDITION_IS_FALSE
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.findings import LastPass
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.history.store import FOLDER
from pytest_klaus.outcomes import Evidence, StepOutcome
from pytest_klaus.plugin.reporter import Reporter
from pytest_klaus.plugin.workers import Relay
from pytest_klaus.records import MASK, StepRecord
from pytest_klaus.render.failure import headline, step_text
from pytest_klaus.values import as_text

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import RecentPasses

_SAID_BY_THE_OUTCOME = ("v", "runId", "flow", "step", "status", "durationMs", "kind")


class Publisher:
    def __init__(self, reporter: Reporter | Relay, folder: Path, secrets: Secrets, *, keeps_records: bool) -> None:
        self._reporter = reporter
        self._folder = folder
        self._secrets = secrets
        self._keeps_records = keeps_records
        self._started_at = datetime.now(UTC)

    def publish(self, case: Case, step: Step, record: StepRecord, evidence: Evidence | None) -> StepOutcome:
        self._reporter.step_ended(record, keep=case.config.run.history)
        outcome = StepOutcome(step.name, record.status, record.duration_ms, step.line("name"))
        if outcome.status == "passed":
            return outcome
        shown = evidence.record if evidence else record
        outcome.headline = headline(shown)
        outcome.skipped_by_condition = (record.skip_reason or "").startswith(CONDITION_IS_FALSE)
        if (limit := case.config.history.max_body_bytes) is not None:
            shown = masking.with_bodies_limited(shown, limit)
        if evidence:
            outcome.text = step_text(evidence, self._folder, self._last_pass(case, shown))
        if self._keeps_records:
            outcome.record = {key: value for key, value in shown.as_json().items() if key not in _SAID_BY_THE_OUTCOME}
        return outcome

    @cached_property
    def _passes(self) -> "RecentPasses":
        from pytest_klaus.history.baselines import RecentPasses
        from pytest_klaus.history.reader import Reader

        return RecentPasses.before(Reader(self._folder / FOLDER), self._started_at)

    def _last_pass(self, case: Case, record: StepRecord) -> LastPass | None:
        from pytest_klaus.history.baselines import since_last_pass

        try:
            last = since_last_pass(
                self._passes, record, lambda old: masking.for_logs(old, self._secrets, case.config.mask.headers)
            )
        except Exception:
            # Whatever state history is in, it cannot change a run.
            return None
        if last is None:
            return None
        # What is masked now may have been stored in the clear, before it was declared a secret.
        changes = [
            d
            for d in last.differences
            if d.kind != "changed" or MASK not in as_text(d.after) or MASK in as_text(d.before)
        ]
        return last._replace(differences=changes)
