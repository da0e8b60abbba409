"""Has the features check a step, and makes its masked record. Nothing here needs a flow."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.engine.checks.results import Result
from pytest_klaus.masking.detector import Find
from pytest_klaus.masking.fixture_values import without_unsent
from pytest_klaus.masking.masker import MaskedStep, Masker
from pytest_klaus.masking.replacing import mask_record
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.exchange import Exchange
from pytest_klaus.model.identity import StepId
from pytest_klaus.model.records import VERSION, Cause, Git, Status, StepRecord, timestamp
from pytest_klaus.model.size_limits import limited
from pytest_klaus.transport.deadline import Stop
from pytest_klaus.transport.headers import cookie_pairs

_CONTRACTS = ("drift", "openapi")
_IS_OK = attrgetter("entry.ok")


class Observation:
    """One execution of a step, with real values: its exchange, and what checking that has given so far."""

    def __init__(self, step_id: StepId, exchange: Exchange, stop: Stop | None = None) -> None:
        self.id = step_id
        self.exchange = exchange
        self.stop = stop or Stop()
        self.started_at = datetime.now(UTC)
        self.results: list[Result] = []
        self.error: str | None = None
        self.traceback: str | None = None
        self.skip_reason: str | None = None
        self.cause: Cause | None = None
        # What a check wants to keep about this step, under the check's class.
        self.notes: dict[type, Any] = {}

    @property
    def status(self) -> Status:
        if self.error is not None:
            return "error"
        if self.skip_reason is not None:
            return "skipped"
        return "passed" if all(map(_IS_OK, self.results)) else "failed"

    @property
    def only_broke_a_contract(self) -> bool:
        """Whether it failed, but only by drift or OpenAPI. The flow then goes on, so that one run shows all of that."""
        return self.status == "failed" and all(r.ok or r.entry.kind in _CONTRACTS for r in self.results)

    @property
    def asserts_status(self) -> bool:
        """If so, a server's error is either what the step wants, or has failed it already."""
        entries = (result.entry for result in self.results)
        return any(e.kind == "status" or (e.kind == "that" and "response.status" in e.expected) for e in entries)

    @property
    def request_as_written(self) -> tuple[str | None, bool]:
        """A hash that changes when the request is edited, and whether a loop sends it with other values each run."""
        return None, False

    def describe(self, record: StepRecord) -> None:
        """Adds what was sent and received to `record`, unmasked."""
        self.exchange.describe(record)

    def short_credentials(self) -> list[str]:
        """Values in the response that are known to be credentials, but too short to be masked in every step."""
        return []


class Check:
    """A feature's check of every step. It overrides the method that gives it what it needs."""

    def after_step(self, step: Observation) -> Iterable[Result]:
        """Sees the real values of a step that got an answer. May raise StepError."""
        return ()

    def after_masking(self, step: Observation, whole: StepRecord, stored: StepRecord) -> Iterable[Result]:
        """Sees the masked record, `whole` and as it will be `stored`. It may set fields of `stored`."""
        return ()


class Recorded(NamedTuple):
    stored: StepRecord
    # If the step went wrong: the record for its failure text, which has credentials masked whatever the settings say.
    shown: StepRecord | None
    finds: list[Find]


class Recorder:
    def __init__(
        self,
        run_id: str,
        masker: Masker,
        checks: Sequence[Check] = (),
        *,
        git: Git | None = None,
        max_bytes: int | None = None,
        history_masker: Masker | None = None,
    ) -> None:
        """`history_masker` masks the stored line instead, if the settings turn off the masking of credentials there."""
        self.masker = masker
        self._run_id = run_id
        self._checks = checks
        self._git = git
        self._max_bytes = max_bytes
        self._history_masker = history_masker

    def check(self, step: Observation) -> None:
        for check in self._checks if step.exchange.was_answered else ():
            # One by one, so that an error leaves the results before it.
            for result in check.after_step(step):
                step.results.append(result)

    def record(self, step: Observation) -> Recorded:
        whole, masked, finds = self._for_history_and_display(step)
        stored = limited(whole, self._max_bytes)
        if results := [result for check in self._checks for result in check.after_masking(step, whole, stored)]:
            # They may quote earlier lines, or what the settings leave unmasked in history.
            step.results += results
            whole, masked, finds = self._for_history_and_display(step)
            stored = replace(stored, status=whole.status, assertions=limited(whole, self._max_bytes).assertions)
        return Recorded(stored, limited(masked, self._max_bytes, like=stored) if stored.went_wrong else None, finds)

    def _for_history_and_display(self, step: Observation) -> tuple[StepRecord, StepRecord, list[Find]]:
        masked, finds = self._masked(real := self._unmasked(step), step)
        whole = _with_stars(self._history_masker.record(real), real, step) if self._history_masker else masked
        if real.generated:
            whole, masked = without_unsent(whole, finds), without_unsent(masked, finds)
        return whole, masked, finds

    def masked_exchange(self, step: Observation) -> StepRecord:
        """With no limit on its size, and with credentials masked whatever the settings say."""
        return self._masked(replace(self._unmasked(step), assertions=[], captures=None), step).record

    def masked_like(self, step: Observation, other: StepRecord) -> StepRecord:
        """Masks another answer to the step, such as an earlier one, as its own answer is masked."""
        return self._without_credentials(other, step).record

    def _unmasked(self, step: Observation) -> StepRecord:
        flow = step.id.flow
        record = StepRecord(
            v=VERSION,
            run_id=self._run_id,
            flow=flow.name,
            step=step.id.step,
            started_at=timestamp(step.started_at),
            status=step.status,
            assertions=[result.entry for result in step.results],
            skip_reason=step.skip_reason,
            error=step.error,
            cause=step.cause,
            traceback=step.traceback,
            file=flow.file,
            env=flow.env,
            git=self._git,
            iteration=flow.iteration,
            param=flow.param,
            loop=step.id.loop,
        )
        self.masker.learn_cookies(cookie_pairs(step.exchange))
        step.describe(record)
        return record

    def _masked(self, real: StepRecord, step: Observation) -> MaskedStep:
        record, finds = self._without_credentials(real, step)
        return MaskedStep(_with_stars(record, real, step), finds)

    def _without_credentials(self, real: StepRecord, step: Observation) -> MaskedStep:
        masked = self.masker.step(real)
        if not (words := step.short_credentials()):
            return masked
        record = mask_record(masked.record, Secrets.of_words(words))
        return masked._replace(record=replace(record, request=masked.record.request))


def _with_stars(masked: StepRecord, real: StepRecord, step: Observation) -> StepRecord:
    """A replayed answer has masks already, and its line says which stars are none."""
    if real.replayed or not step.exchange.has_stars:
        return masked
    from pytest_klaus.compare.literal_stars import literal_stars

    return replace(masked, literal_stars=literal_stars(real, masked))


def learn_credentials(exchange: Exchange, masker: Masker) -> None:
    """Learns those that were sent and received so far, for whatever may show them before the step is recorded."""
    exchange.describe(record := StepRecord(VERSION, "", "", "", ""))
    masker.learn(record)
    masker.learn_cookies(cookie_pairs(exchange))
