"""Makes the masked record of an attempt, whatever its outcome."""

from collections.abc import Set

from msgspec.structs import replace

from pytest_klaus.engine import masking
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import Evidence
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.errors import Place
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, VERSION, Git, StepRecord, timestamp


class Recorder:
    def __init__(self, context: Context, run_id: str, git: Git | None, param: str | None, secrets: Secrets) -> None:
        self._param = param
        self._context = context
        self._run_id = run_id
        self._git = git
        self._secrets = secrets
        self._hidden_headers = {name.lower() for name in context.case.config.mask.headers}

    def record(self, attempt: Attempt) -> tuple[StepRecord, Evidence | None]:
        """The record, and for a step that went wrong, the evidence for its failure text."""
        raw = self._unmasked(attempt)
        if self._hidden_headers:
            self._learn(raw, attempt, self._hidden_headers, self._secrets)
        record = self._masked(raw, attempt, self._hidden_headers, self._secrets)
        return self._limited(record), self._evidence(raw, attempt) if raw.went_wrong else None

    def _limited(self, masked: StepRecord) -> StepRecord:
        limit = self._context.case.config.history.max_body_bytes
        return masked if limit is None else masking.with_bodies_limited(masked, limit)

    def _unmasked(self, attempt: Attempt) -> StepRecord:
        case, step = self._context.case, attempt.step
        record = StepRecord(
            v=VERSION,
            run_id=self._run_id,
            flow=case.flow.name,
            step=step.name,
            started_at=timestamp(attempt.started_at),
            duration_ms=attempt.action.duration_ms,
            status=attempt.status,
            assertions=[result.entry for result in attempt.results],
            attempts=attempt.number if step.retry and attempt.skip_reason is None else None,
            skip_reason=attempt.skip_reason,
            error=attempt.error,
            file=case.file,
            env=case.environment.name,
            git=self._git,
            iteration=case.iteration,
            param=self._param,
            kind=step.kind,
        )
        attempt.action.describe(record)
        return record

    def _masked(self, raw: StepRecord, attempt: Attempt, headers: Set[str], *secrets: Secrets) -> StepRecord:
        if headers:
            raw = masking.without_headers(_without_header_results(raw, attempt, headers), headers)
        return masking.mask_record(raw, *secrets)

    def _learn(self, raw: StepRecord, attempt: Attempt, headers: Set[str], secrets: Secrets) -> None:
        masking.learn_headers(raw, headers, secrets)
        if headers & {"cookie", "set-cookie"}:
            for cookie in attempt.action.cookies():
                masking.learn_header(cookie, secrets)

    def _evidence(self, raw: StepRecord, attempt: Attempt) -> Evidence:
        credentials = Secrets()
        self._learn(raw, attempt, CREDENTIAL_HEADERS, credentials)

        def shown(place: Place) -> Place:
            return place._replace(source=masking.mask_text(place.source, self._secrets, credentials))

        places = [shown(result.owner.place(result.key)) for result in attempt.results if not result.ok]
        record = self._masked(raw, attempt, CREDENTIAL_HEADERS | self._hidden_headers, self._secrets, credentials)
        return Evidence(self._limited(record), shown(attempt.step.place("name")), places)


def _without_header_results(raw: StepRecord, attempt: Attempt, headers: Set[str]) -> StepRecord:
    """A value too short to be searched for would still show in the result of an assertion on its header."""
    entries = []
    for entry, owner, matcher in attempt.results:
        if getattr(owner, "name", "").lower() in headers and isinstance(entry.actual, str) and matcher != "type":
            entry = replace(entry, actual=MASK, message=(entry.message or "").replace(f'"{entry.actual}"', f'"{MASK}"'))
        entries.append(entry)
    return replace(raw, assertions=entries)
