"""One line of history. Only the small fields are decoded at first; the full record is read on demand."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

from pytest_klaus.base.values import parse_line
from pytest_klaus.history.store import DayFile
from pytest_klaus.model.records import VERSION, Git, JsonObject, Status, StepRecord

_REQUIRED = ("v", "runId", "flow", "step", "startedAt")


class Entry(msgspec.Struct, rename="camel", gc=False):
    v: Literal[1]
    run_id: str
    flow: str
    step: str
    started_at: Annotated[datetime, msgspec.Meta(tz=True)]
    status: Status
    duration_ms: Annotated[float, msgspec.Meta(ge=0, le=1e11)] = 0
    file: str | None = None
    env: str | None = None
    git: Git | None = None
    iteration: int | None = None
    param: str | None = None
    loop: int | None = None
    attempts: int | None = None
    shape_hash: str | None = None
    request_hash: str | None = None
    values_hash: str | None = None
    credentials_masked: bool = False
    test_failed: bool = False
    cause: Any = None
    # The line's file and position, set by the reader. The leading space keeps the names apart from stored fields.
    source: Any = msgspec.field(default=None, name=" source")
    offset: int = msgspec.field(default=0, name=" offset")
    size: int = msgspec.field(default=0, name=" size")
    # Set by its run: a function that gives a Masker, which knows the credentials in the run's other lines.
    run_masker: Any = msgspec.field(default=None, name=" run masker")

    @property
    def in_error_log(self) -> bool:
        file: DayFile = self.source
        return file.is_error_log

    @property
    def has_passed(self) -> bool:
        """A Python test's request is one to compare with only if the test passed too."""
        return self.status == "passed" and not self.test_failed

    @property
    def verdict(self) -> Status:
        """Its status as it counts: a request that raised is no error of a Python test that passed."""
        return "skipped" if self.cause == "expected" else self.status

    def order(self) -> tuple[datetime, bool, int]:
        """A sort key. In one millisecond an error is last, since the runner waits for the next one after an error."""
        return self.started_at, self.status == "error" and self.in_error_log, self.offset

    def stored(self) -> JsonObject:
        """The line as it is, with its status derived if it had none. Raises OSError if its file has been changed."""
        line = _parsed(self._read())
        if line is None or line.get("runId") != self.run_id:
            # The full line does not parse, or the file was edited since it was listed: use the fields that we have.
            head = msgspec.to_builtins(msgspec.structs.replace(self, source=None, run_masker=None))
            del head["credentialsMasked"], head["testFailed"]
            return {key: value for key, value in head.items() if value is not None and key[0] != " "}
        return line | {"status": self.status}

    def shown(self) -> JsonObject:
        """As `stored`, with credentials masked."""
        line = self.stored()
        return line if self.credentials_masked else {k: v for k, v in self.record().as_json().items() if k in line}

    def record(self) -> StepRecord:
        """The record to show. An earlier release or another tool may have stored credentials, which this masks."""
        if self.credentials_masked:
            return self.stored_record()
        from pytest_klaus.masking.masker import Masker

        masker: Masker = self.run_masker() if self.run_masker else Masker()
        return masker.record(self.stored_record())

    def stored_record(self) -> StepRecord:
        """The record as it is. Fields of an unexpected type, which another tool may have written, are dropped."""
        return as_record(self.stored())

    def rough_record(self) -> StepRecord:
        """Like `stored_record`, but three times as fast for a large line, because decimals are rounded to floats."""
        try:
            return msgspec.json.decode(self._read(), type=StepRecord)
        except (ValueError, RecursionError):
            return self.stored_record()

    def _read(self) -> bytes:
        with self.source.path.open("rb") as file:
            file.seek(self.offset)
            return bytes(file.readline())


def _parsed(line: bytes) -> JsonObject | None:
    value = parse_line(line)
    return value if isinstance(value, dict) else None


def as_record(line: JsonObject) -> StepRecord:
    try:
        return msgspec.convert(line, StepRecord)
    except ValueError:
        return msgspec.convert(_conforming(line), StepRecord)


def _conforming(line: JsonObject) -> JsonObject:
    if not _conforms(line):
        required = {key: line.get(key) for key in _REQUIRED}
        line = {key: value for key, value in line.items() if _conforms(required | {key: value})}
    return {key: value for key, value in line.items() if value is not None}


def _conforms(line: JsonObject) -> bool:
    try:
        msgspec.convert(line, StepRecord)
    except ValueError:
        return False
    return True


def decode_with_care(line: bytes) -> Entry | Literal["damaged", "unknown version"]:
    """The slow path for a line that does not decode as an Entry, such as one without `status`."""
    stored = _parsed(line)
    if stored is None or stored.get("v") is None:
        return "damaged"
    if stored["v"] != VERSION or stored["v"] is True:
        return "unknown version"
    known = _conforming(stored | {"v": VERSION})
    if stored.get("status") is None and ("assertions" in known or "assertions" not in stored):
        known["status"] = "passed" if all(result["ok"] for result in known.get("assertions", ())) else "failed"
    try:
        started_at = datetime.fromisoformat(known.get("startedAt", ""))
        return msgspec.convert(known | {"startedAt": started_at.replace(tzinfo=started_at.tzinfo or UTC)}, Entry)
    except ValueError:
        return "damaged"
