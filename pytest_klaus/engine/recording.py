"""Makes the masked record of an attempt, whatever its outcome."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.errors import Place
from pytest_klaus.base.values import is_number, leaves, plain_text
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import Evidence
from pytest_klaus.flow.requests import Capture
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.masker import MaskedStep, Masker
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.replacing import mask_record, mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.masking.shapes import is_distinctive
from pytest_klaus.model.records import MASK, VERSION, Git, StepRecord, timestamp
from pytest_klaus.model.size_limits import limited


class Recorder:
    def __init__(self, context: Context, run_id: str, git: Git | None, param: str | None) -> None:
        self._param = param
        self._context = context
        self._run_id = run_id
        self._git = git
        self._masker = context.scope.masker
        settings = context.case.config.mask
        # With `credentials: false`, history has less masked than all else has.
        self._for_history = None if settings.credentials else Masker(context.secrets, settings.declared_rules)
        # What was captured from a cookie or a credential header, in case a `flow` step passes it on.
        self._credentials: set[str] = set()
        self._max_bytes = context.case.config.history.max_body_bytes

    def record(
        self, attempt: Attempt, name: str, loop: int | None, check: Callable[[StepRecord], None] | None = None
    ) -> tuple[StepRecord, Evidence | None]:
        """The record, and for a step that went wrong, the evidence for its failure text.

        `check` sees the record masked but whole, and may fail the attempt.
        """
        real = self._unmasked(attempt, name, loop)
        masked = self._masked(real, attempt)
        record = self._for_history.record(real) if self._for_history else masked.record
        if check:
            check(record)
            if len(attempt.results) != len(real.assertions):
                return self.record(attempt, name, loop)
        record = limited(record, self._max_bytes)
        return record, self._evidence(masked, attempt, record) if real.went_wrong else None

    def for_a_repository(self, attempt: Attempt, name: str, loop: int | None) -> StepRecord:
        """The exchange, with no limit on its size and with all credentials masked."""
        real = replace(self._unmasked(attempt, name, loop), assertions=[], captures=None)
        return self._masked(real, attempt).record

    def _unmasked(self, attempt: Attempt, name: str, loop: int | None) -> StepRecord:
        case, step = self._context.case, attempt.step
        record = StepRecord(
            v=VERSION,
            run_id=self._run_id,
            flow=case.flow.name,
            step=name,
            started_at=timestamp(attempt.started_at),
            duration_ms=attempt.action.duration_ms,
            status=attempt.status,
            assertions=[result.entry for result in attempt.results],
            attempts=attempt.number if step.retry and attempt.skip_reason is None else None,
            skip_reason=attempt.skip_reason,
            error=attempt.error,
            traceback=attempt.traceback,
            file=case.file,
            env=case.environment.name,
            git=self._git,
            iteration=case.iteration,
            param=self._param,
            loop=loop,
            kind=step.kind,
        )
        attempt.action.describe(record)
        attempt.generated.describe(record)
        self._masker.learn_cookies(attempt.action.cookies())
        if attempt.captures or attempt.collected:
            record.captures = self._captures(attempt)
        return record

    def _captures(self, attempt: Attempt) -> dict[str, Any]:
        step, shown = attempt.step, {}
        for name, value in (attempt.captures | attempt.collected).items():
            source = step.capture.get(name) or step.collect[name]
            values = value if name in attempt.collected else [value]
            is_found = not isinstance(source, str) and name not in attempt.defaulted
            if is_found and isinstance(source, Capture) and self._is_credential(source, values, attempt):
                self._credentials.update(item for item in values if isinstance(item, str))
                value = MASK
            elif step.flow and not self._credentials.isdisjoint(leaves(value)):
                value = MASK
            shown[name] = value
        return shown

    def _is_credential(self, source: Capture, values: list[Any], attempt: Attempt) -> bool:
        """Whether a capture is from a cookie or a credential header, or is a piece that a regex cut out of a secret."""
        rules = self._masker.rules
        if source.cookie:
            return Rank.REVEALED not in (rules.rank(source.cookie), rules.header_rank("set-cookie"))
        if source.header and rules.header_rank(source.header) >= Rank.CREDENTIAL:
            return True
        if pieces := [value for value in values if source.regex and len(value) >= MIN_LENGTH]:
            attempt.action.learn_credentials()
        return any(map(self._masker.secrets.has_piece, pieces))

    def _masked(self, real: StepRecord, attempt: Attempt) -> MaskedStep:
        masked = self._masker.step(real)
        if not (attempt.captures and (words := self._short_credentials(attempt))):
            return masked
        return masked._replace(record=replace(mask_record(masked.record, words), request=masked.record.request))

    def _short_credentials(self, attempt: Attempt) -> Secrets:
        """Captures that the flow will send as credentials, but that are too short to be masked in every step."""
        uses = self._context.scope.credential_uses
        values = (value for name, value in attempt.captures.items() if uses.get(name) is Rank.CREDENTIAL)
        texts = (plain_text(value) for value in values if isinstance(value, str) or is_number(value))
        return Secrets.of_words(text for text in texts if text != MASK and not is_distinctive(text))

    def _evidence(self, masked: MaskedStep, attempt: Attempt, stored: StepRecord) -> Evidence:
        found = Secrets.of_words(find.text for find in masked.finds if find.may_recur and len(find.text) > 2)

        def shown(place: Place) -> Place:
            return place._replace(source=mask_text(self._masker.text(place.source), found))

        places = [shown(result.owner.place(result.key)) for result in attempt.results if not result.ok]
        record = limited(masked.record, self._max_bytes, like=stored)
        return Evidence(record, shown(attempt.step.place("name")), places)
