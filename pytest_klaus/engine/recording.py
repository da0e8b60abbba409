"""Makes the masked record of an attempt, whatever its outcome."""

from collections.abc import Callable, Set
from itertools import islice
from typing import Any

from msgspec.structs import replace

from pytest_klaus.credentials import is_credential_name
from pytest_klaus.engine import masking
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import Evidence
from pytest_klaus.engine.secret_members import exchanged_values, learn_members
from pytest_klaus.errors import Place
from pytest_klaus.flow.requests import Capture
from pytest_klaus.masked_values import types_in_doubt
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, VERSION, Git, StepRecord, timestamp
from pytest_klaus.size_limits import limited
from pytest_klaus.values import leaves

_MAX_MASKED_TYPES = 20


class Recorder:
    def __init__(self, context: Context, run_id: str, git: Git | None, param: str | None, secrets: Secrets) -> None:
        self._param = param
        self._context = context
        self._run_id = run_id
        self._git = git
        self._secrets = secrets
        self._hidden_headers = {name.lower() for name in context.case.config.mask.headers}
        # What was captured from a cookie or a credential header, in case a `flow` step passes it on.
        self._credentials: set[str] = set()
        self._max_bytes = context.case.config.history.max_body_bytes

    def record(
        self, attempt: Attempt, name: str, loop: int | None, check: Callable[[StepRecord], None] | None = None
    ) -> tuple[StepRecord, Evidence | None]:
        """The record, and for a step that went wrong, the evidence for its failure text.

        `check` sees the record masked but whole, and may fail the attempt.
        """
        raw = self._unmasked(attempt, name, loop)
        if self._hidden_headers:
            self._learn(raw, attempt, self._hidden_headers, self._secrets)
        record = self._masked(raw, attempt, self._hidden_headers, self._secrets)
        if check:
            check(record)
            if len(attempt.results) != len(raw.assertions):
                return self.record(attempt, name, loop)
        record = limited(record, self._max_bytes)
        return record, self._evidence(raw, attempt, record) if raw.went_wrong else None

    def for_a_repository(self, attempt: Attempt, name: str, loop: int | None) -> StepRecord:
        """The exchange, with no limit on its size, and without anything that even looks like a credential."""
        from pytest_klaus.engine.credential_removal import without_credentials

        raw, credentials = self._unmasked(attempt, name, loop), Secrets()
        hidden = CREDENTIAL_HEADERS | self._hidden_headers
        self._learn(raw, attempt, hidden, credentials)
        masked = self._masked(raw, attempt, hidden, self._secrets, credentials)
        return without_credentials(replace(masked, assertions=[], captures=None))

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
        if members := case.config.mask.members:
            learn_members(exchanged_values(record), members, self._secrets)
        attempt.generated.describe(record, self._secrets)
        if attempt.captures or attempt.collected:
            record.captures = self._captures(attempt)
        return record

    def _captures(self, attempt: Attempt) -> dict[str, Any]:
        step, shown = attempt.step, {}
        for name, value in (attempt.captures | attempt.collected).items():
            source = step.capture.get(name) or step.collect[name]
            values = value if name in attempt.collected else [value]
            if not isinstance(source, str) and name not in attempt.defaulted and self._is_credential(source, values):
                self._credentials.update(item for item in values if isinstance(item, str))
                value = MASK
            elif step.flow and not self._credentials.isdisjoint(leaves(value)):
                value = MASK
            shown[name] = value
        return shown

    def _is_credential(self, source: Capture, values: list[Any]) -> bool:
        """Whether a capture is from a cookie or a credential header, or is a piece that a regex cut out of a secret."""
        header = (source.header or "").lower()
        if source.cookie or header in CREDENTIAL_HEADERS or header in self._hidden_headers:
            return True
        if header and is_credential_name(header):
            return True
        pieces = [value for value in values if source.regex and len(value) >= MIN_LENGTH]
        return bool(pieces) and any(piece in secret for secret in self._secrets.known() for piece in pieces)

    def _masked(self, raw: StepRecord, attempt: Attempt, headers: Set[str], *secrets: Secrets) -> StepRecord:
        if headers:
            raw = masking.without_headers(_without_header_results(raw, attempt, headers), headers)
        masked = masking.mask_record(_without_pieces(raw, secrets) if raw.traceback else raw, *secrets)
        if raw.response and masked.response and masked.response.body is not raw.response.body and raw.kind != "ws":
            # A masked number is stored as text, so `diff` could not tell from the body if its type has changed.
            types = islice(types_in_doubt(raw.response.body, masked.response.body), _MAX_MASKED_TYPES)
            masked.response.masked_types = {masking.mask_text(path, *secrets): name for path, name in types} or None
        return masked

    def _learn(self, raw: StepRecord, attempt: Attempt, headers: Set[str], secrets: Secrets) -> None:
        masking.learn_headers(raw, headers, secrets)
        if headers & {"cookie", "set-cookie"}:
            for cookie in attempt.action.cookies():
                masking.learn_header(cookie, secrets)

    def _evidence(self, raw: StepRecord, attempt: Attempt, stored: StepRecord) -> Evidence:
        credentials = Secrets()
        self._learn(raw, attempt, CREDENTIAL_HEADERS, credentials)

        def shown(place: Place) -> Place:
            return place._replace(source=masking.mask_text(place.source, self._secrets, credentials))

        places = [shown(result.owner.place(result.key)) for result in attempt.results if not result.ok]
        record = self._masked(raw, attempt, CREDENTIAL_HEADERS | self._hidden_headers, self._secrets, credentials)
        return Evidence(limited(record, self._max_bytes, like=stored), shown(attempt.step.place("name")), places)


def _without_header_results(raw: StepRecord, attempt: Attempt, headers: Set[str]) -> StepRecord:
    """Hides `actual` in assertions on masked headers. A short value would not be found by the search for secrets."""
    entries = []
    for entry, owner, matcher in attempt.results:
        if getattr(owner, "name", "").lower() in headers and isinstance(entry.actual, str) and matcher != "type":
            entry = replace(entry, actual=MASK, message=(entry.message or "").replace(f'"{entry.actual}"', f'"{MASK}"'))
        entries.append(entry)
    return replace(raw, assertions=entries)


def _without_pieces(raw: StepRecord, secrets: tuple[Secrets, ...]) -> StepRecord:
    """Masks the pieces of secrets in tracebacks and messages that Python code wrote."""
    traceback, error = (text and masking.mask_pieces(text, *secrets) for text in (raw.traceback, raw.error))
    results = [
        replace(entry, message=masking.mask_pieces(entry.message or "", *secrets)) if entry.kind == "call" else entry
        for entry in raw.assertions
    ]
    return replace(raw, traceback=traceback, error=error, assertions=results)
