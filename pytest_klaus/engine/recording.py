"""Makes the masked record of an attempt, whatever its outcome."""

from pytest_klaus.engine import masking
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.errors import Place
from pytest_klaus.outcomes import Evidence
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, VERSION, Record, timestamp


class Recorder:
    def __init__(self, context: Context, run_id: str, git: Record | None, secrets: Secrets) -> None:
        case = context.case
        self._context = context
        self._secrets = secrets
        self._hidden_headers = {name.lower() for name in case.config.mask.headers}
        self._head = {"v": VERSION, "runId": run_id, "flow": case.flow.name}
        tail = {"file": case.file, "env": case.environment.name, "git": git, "iteration": case.iteration}
        self._tail = {key: value for key, value in tail.items() if value is not None}

    def record(self, attempt: Attempt) -> tuple[Record, Evidence | None]:
        """The record, and for a step that went wrong, the evidence for its failure text."""
        raw = self._head | {
            "step": attempt.step.name,
            "startedAt": timestamp(attempt.started_at),
            "durationMs": attempt.duration_ms,
            "status": attempt.status,
        }
        raw |= attempt.fields() | self._tail
        if self._hidden_headers:
            self._learn(raw, attempt, self._hidden_headers, self._secrets)
            raw = _without_header_results(raw, attempt, self._hidden_headers)
        record = masking.mask_record(raw, self._secrets, headers=self._hidden_headers)
        if (limit := self._context.case.config.history.max_body_bytes) is not None:
            record = masking.with_bodies_limited(record, limit)
        return record, self._evidence(raw, attempt) if raw["status"] in ("failed", "error") else None

    def _learn(self, raw: Record, attempt: Attempt, headers: set[str] | frozenset[str], secrets: Secrets) -> None:
        masking.learn_headers(raw, headers, secrets)
        if headers & {"cookie", "set-cookie"}:
            jar = self._context.jar.values() if self._context.jar else {}
            for line in (*attempt.response.set_cookies, *(f"{name}={value}" for name, value in jar.items())):
                masking.learn_header(line.partition(";")[0], secrets)

    def _evidence(self, raw: Record, attempt: Attempt) -> Evidence:
        credentials = Secrets()
        self._learn(raw, attempt, CREDENTIAL_HEADERS, credentials)
        hidden = CREDENTIAL_HEADERS | self._hidden_headers
        raw = _without_header_results(raw, attempt, CREDENTIAL_HEADERS)

        def shown(place: Place) -> Place:
            return place._replace(source=masking.mask_text(place.source, self._secrets, credentials))

        places = [shown(entry.owner.place(entry.key)) for entry in attempt.results if not entry.ok]
        record = masking.mask_record(raw, self._secrets, credentials, headers=hidden)
        return Evidence(record, shown(attempt.step.place("name")), places)


def _without_header_results(raw: Record, attempt: Attempt, headers: set[str] | frozenset[str]) -> Record:
    """A value too short to be searched for would still show in the result of an assertion on its header."""
    entries = []
    for entry, (_, owner, matcher) in zip(raw["assertions"], attempt.results, strict=True):
        name = getattr(owner, "name", "").lower()
        if name in headers and isinstance(value := entry.get("actual"), str) and matcher != "type":
            entry = entry | {"actual": MASK, "message": entry["message"].replace(f'"{value}"', f'"{MASK}"')}
        entries.append(entry)
    return raw | {"assertions": entries}
