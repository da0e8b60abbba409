"""A step's record: its line in history, version 1. docs/history.md is the contract."""

from copy import copy
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, get_args

from msgspec import Meta, Struct, field

from pytest_klaus.base.values import ABSENT, json_copy

JsonObject = dict[str, Any]
Status = Literal["passed", "failed", "error", "skipped"]
# Why a step was skipped or ended in an error: its `if` or `while`, an earlier step, a check that could not be made, the
# connection, Ctrl-C, or anything else that the flow asks for.
Cause = Literal["condition", "earlier", "unchecked", "exchange", "interruption", "flow"]

# Starts the key, under `generated`, of a value that a fixture gave.
OF_A_FIXTURE = "fixtures."
VERSION: Final = 1
MASK: Final = "***"
STATUSES: Final[tuple[Status, ...]] = get_args(Status)
# Readers need these fields whole. Every other field of every record is masked, so a new one cannot leak.
UNMASKED_FIELDS: Final = frozenset(
    {"v", "run_id", "flow", "step", "file", "env", "git", "started_at", "duration_ms", "status", "iteration", "loop"}
    | {"kind", "body_kind", "method", "ok", "attempts", "close_code", "sent_after", "binary", "cause", "source"}
    # The sizes and hashes of values that were left out. They are taken after masking.
    | {"body_size", "captures_size", "text_size", "data_size", "expected_size", "actual_size", "message_size"}
    | {"body_sha256", "text_sha256", "data_sha256", "upload_sha256", "shape_hash", "request_hash", "values_hash"}
    # Masked once, as the flow starts: a secret that is learnt later must not change the flow's identity.
    | {"param"}
    # The run log's own ids and counts.
    | {"part", "key", "worker", "execution", "needs", "steps", "outcomes", "reached"}
)


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def worst(statuses: set[Status]) -> Status:
    """The status of a flow, given those of its steps."""
    ranked: tuple[Status, ...] = ("error", "failed", "passed")
    return next((status for status in ranked if status in statuses), "skipped")


def header_value(headers: dict[str, Any], name: str) -> Any:
    return next((value for key, value in headers.items() if key.lower() == name), None)


def doc(description: str) -> Meta:
    return Meta(description=description)


def always_written(default: Any) -> Any:
    """A default for reading only: msgspec leaves out a field that equals a plain default, but not a factory's."""
    return field(default_factory=lambda: copy(default))


class Recorded(Struct, kw_only=True, rename="camel", omit_defaults=True):
    def as_json(self) -> JsonObject:
        """A copy that shares nothing with the record."""
        fields: JsonObject = json_copy(self)
        return fields


_Size = Annotated[int | None, doc("In place of a value that is too large: its length in bytes, masked.")]
_Start = Annotated[str | None, doc("In place of a value that is too large: how it starts, as text.")]
_Sha256 = Annotated[str | None, doc("In place of a value that is too large: its SHA-256 in hex, masked.")]


class Git(Recorded, gc=False):
    """The checkout that the run started in."""

    commit: Annotated[str, doc("The full hash of HEAD.")] = ""
    dirty: Annotated[bool, doc("Whether tracked files had uncommitted changes.")] = always_written(False)


class Binary(Recorded):
    """Stands in for a body that holds a NUL."""

    size: Annotated[int, doc("Its length in bytes.")]
    sha256: Annotated[str, doc("Its SHA-256, in hex.")]


class RecordedMessage(Recorded, kw_only=True):
    headers: Annotated[dict[str, Any], doc("Header values by name.")] = always_written({})
    body: Annotated[Any, doc("The whole body: its value if JSON, else text.")] = ABSENT
    binary: Annotated[Binary | None, doc("In place of a body that is not text.")] = None
    body_size: _Size = None
    body_start: _Start = None
    body_sha256: _Sha256 = None


class RecordedRequest(RecordedMessage):
    """What was sent, templates resolved."""

    method: Annotated[str, doc("The HTTP method, or WS.")] = ""
    url: Annotated[str, doc("The URL, query merged in.")] = always_written("")
    body_kind: Annotated[str | None, doc("form, multipart or file, when the body is neither JSON nor text.")] = None
    upload_sha256: Annotated[str | None, doc("The SHA-256 of the uploaded files, one after the other.")] = None


class RecordedResponse(RecordedMessage):
    """What came back."""

    status: Annotated[int, doc("The HTTP status.")] = always_written(0)
    text: Annotated[str | None, doc("What an SSE step got in place of an event stream.")] = None
    text_size: _Size = None
    text_start: _Start = None
    text_sha256: _Sha256 = None
    masked_types: Annotated[
        dict[str, str] | None, doc("By path in the body: string or number, where masking leaves that in doubt.")
    ] = None


class RecordedEvent(Recorded):
    """One server-sent event."""

    event: Annotated[str | None, doc("Its type, if it carried one.")] = None
    id: Annotated[str | None, doc("Its id, if it carried one.")] = None
    data: Annotated[Any, doc("Its data.")] = always_written("")
    data_size: _Size = None
    data_start: _Start = None
    data_sha256: _Sha256 = None

    if TYPE_CHECKING:
        # An event is made from a dict of texts, which mypy would hold against every field.
        def __init__(self, **fields: Any) -> None: ...


class RecordedAssertion(Recorded):
    """The result of one matcher."""

    ok: Annotated[bool, doc("Whether it held.")]
    kind: Annotated[str, doc("What was checked, such as status or body.equals.")] = ""
    expected: Annotated[Any, doc("The matcher's value, templates resolved.")] = ABSENT
    actual: Annotated[Any, doc("What was found; absent if nothing was, or if it is too large.")] = ABSENT
    message: Annotated[str | None, doc("The result in words.")] = None
    path: Annotated[str | None, doc("If it failed: what it read, such as response.body.items[*].id.")] = None
    expected_size: _Size = None
    expected_start: _Start = None
    actual_size: _Size = None
    actual_start: _Start = None
    message_size: Annotated[int | None, doc("If the message was shortened: its whole length in bytes.")] = None


class StepRecord(Recorded):
    """One execution of one step."""

    v: Annotated[Literal[1], doc("The version of this format.")]
    run_id: Annotated[str, doc("A UUID shared by every line of one run.")]
    flow: Annotated[str, doc("The flow's name.")]
    step: Annotated[str, doc("The step's name.")]
    started_at: Annotated[str, doc("When the step started: UTC, with milliseconds.")]
    duration_ms: Annotated[float, doc("How long the exchange took; 0 when skipped.")] = always_written(0)
    status: Annotated[Status, doc("The outcome.")] = always_written("passed")
    request: Annotated[RecordedRequest | None, doc("What was sent.")] = None
    response: Annotated[RecordedResponse | None, doc("What came back.")] = None
    events: Annotated[list[RecordedEvent] | None, doc("The events of an SSE step.")] = None
    assertions: Annotated[list[RecordedAssertion], doc("One result per matcher.")] = always_written([])
    captures: Annotated[dict[str, Any] | None, doc("What it captured, and what this iteration added to collect.")] = (
        None
    )
    captures_size: Annotated[int | None, doc("In place of captures over history.maxBodyBytes: their size.")] = None
    captures_start: Annotated[str | None, doc("In place of captures over history.maxBodyBytes: their start.")] = None
    generated: Annotated[
        dict[str, list[Any]] | None, doc("The values of newUuid and the like, and of fixtures, by their names.")
    ] = None
    attempts: Annotated[int | None, doc("How often a step with retry was tried.")] = None
    redirects: Annotated[list[str] | None, doc("The URLs followed.")] = None
    operation: Annotated[str | None, doc("The operation that answered, such as GET /users/{id}.")] = None
    close_code: Annotated[int | None, doc("The code that the WebSocket's peer closed with.")] = None
    sent_after: Annotated[
        list[int] | None, doc("For each message that a WebSocket step sent: how many it had received by then.")
    ] = None
    skip_reason: Annotated[str | None, doc("Why the step was skipped.")] = None
    error: Annotated[Any, doc("Why the step could not be carried out.")] = None
    cause: Annotated[str | None, doc("What kind of skip or error that is.")] = None
    traceback: Annotated[str | None, doc("What code in this process raised, or where it hung.")] = None
    file: Annotated[str | None, doc("The flow's file, relative to where the run started.")] = None
    env: Annotated[str | None, doc("The environment's name.")] = None
    git: Annotated[Git | None, doc("The commit that was checked out.")] = None
    iteration: Annotated[int | None, doc("The data row, from 1.")] = None
    param: Annotated[str | None, doc("The id of the fixture parameters that the flow ran with.")] = None
    loop: Annotated[int | None, doc("The iteration of a loop, from 1.")] = None
    replayed: Annotated[bool, doc("True in a replay, whose records reach the hook and reports but not history.")] = (
        False
    )
    not_checked: Annotated[list[str] | None, doc("In a replay: the checks that could not be made.")] = None
    kind: Annotated[str, doc("The kind of step: http, sse, ws, flow, call or check.")] = ""
    shape_hash: Annotated[str | None, doc("For drift: a hash of the answer's shape.")] = None
    request_hash: Annotated[str | None, doc("For drift: a hash of the request as it is written, masked.")] = None
    shape: Annotated[dict[str, Any] | None, doc("For drift: the answer's shape, if part of it was left out.")] = None
    literal_stars: Annotated[list[str] | None, doc("The paths at which *** is no mask, since the server sent it.")] = (
        None
    )
    source: Annotated[str | None, doc("python, for a request that a Python test or fixture sent.")] = None
    test_failed: Annotated[bool, doc("Whether the Python test that sent it failed by itself.")] = False
    route: Annotated[str | None, doc("The operation by the URL's template or the app, if that differs.")] = None
    values_hash: Annotated[str | None, doc("A hash of the answer's status and body, masked.")] = None
    service: Annotated[str | None, doc("What tells its API from another: the URL's variable, or the app.")] = None
    credentials_masked: Annotated[bool, doc("Whether credentials were masked, and not only declared secrets.")] = False

    def __post_init__(self) -> None:
        """Older lines, and the TypeScript tool's, have no `kind`."""
        if not self.kind and self.request:
            self.kind = "ws" if self.request.method == "WS" else "http" if self.events is None else "sse"

    @property
    def went_wrong(self) -> bool:
        return self.status in ("failed", "error")

    @property
    def stream(self) -> list[Any] | None:
        """The messages or the events' data, as they are stored. None if the answer was no stream, or was left out."""
        if (response := self.response) is None or response.text is not None or response.text_size or response.binary:
            return None
        if self.kind == "ws":
            return response.body if isinstance(response.body, list) else None
        return None if self.events is None else [event.data for event in self.events]

    @property
    def sides(self) -> dict[str, RecordedMessage]:
        """The request and the response, as far as there were any."""
        return {name: side for name, side in (("request", self.request), ("response", self.response)) if side}
