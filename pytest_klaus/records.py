"""The history line, version 1. docs/history.md is its contract."""

from datetime import UTC, datetime
from typing import Annotated, Any, Final, Literal, get_args

from msgspec import Meta, Struct

Record = dict[str, Any]
Status = Literal["passed", "failed", "error", "skipped"]

VERSION: Final = 1
MASK: Final = "***"
STATUSES: Final[tuple[Status, ...]] = get_args(Status)
CREDENTIAL_HEADERS: Final = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def worst(statuses: set[Status]) -> Status:
    """The status of a whole, given those of its parts."""
    ranked: tuple[Status, ...] = ("error", "failed", "passed")
    return next((status for status in ranked if status in statuses), "skipped")


def header_value(headers: dict[str, Any], name: str) -> Any:
    return next((value for key, value in headers.items() if key.lower() == name), None)


def doc(description: str) -> Meta:
    return Meta(description=description)


class _Part(Struct, kw_only=True, rename="camel"):
    pass


class Git(_Part, gc=False):
    """The checkout that the run started in."""

    commit: Annotated[str, doc("The full hash of HEAD.")] = ""
    dirty: Annotated[bool, doc("Whether tracked files had uncommitted changes.")] = False


class Binary(_Part):
    """Stands in for a body that holds a NUL."""

    size: Annotated[int, doc("Its length in bytes.")]
    sha256: Annotated[str, doc("Its SHA-256, in hex.")]


class _Message(_Part):
    headers: Annotated[dict[str, Any], doc("Header values by name.")] = {}
    body: Annotated[Any, doc("The whole body: its value if JSON, else text.")] = None
    binary: Annotated[Binary | None, doc("In place of a body that is not text.")] = None
    body_size: Annotated[int, doc("In place of a body over history.maxBodyBytes: its length in bytes.")] = 0
    body_start: Annotated[str, doc("In place of a body over history.maxBodyBytes: how it starts.")] = ""


class RecordedRequest(_Message):
    """What was sent, templates resolved."""

    method: Annotated[str, doc("The HTTP method, or WS.")] = ""
    url: Annotated[str, doc("The URL, query merged in.")] = ""
    body_kind: Annotated[str, doc("form, multipart or file, when the body is neither JSON nor text.")] = ""


class RecordedResponse(_Message):
    """What came back."""

    status: Annotated[int, doc("The HTTP status.")] = 0
    text: Annotated[str, doc("What an SSE step got in place of an event stream.")] = ""


class RecordedEvent(_Part):
    """One server-sent event."""

    data: Annotated[Any, doc("Its data.")] = ""
    event: Annotated[str | None, doc("Its type, if it carried one.")] = None
    id: Annotated[str | None, doc("Its id, if it carried one.")] = None


class RecordedAssertion(_Part):
    """The result of one matcher."""

    ok: Annotated[bool, doc("Whether it held.")]
    kind: Annotated[str, doc("What was checked, such as status or body.equals.")] = ""
    expected: Annotated[Any, doc("The matcher's value, templates resolved.")] = None
    actual: Annotated[Any, doc("What was found; absent if nothing was.")] = None
    message: Annotated[str | None, doc("The result in words.")] = None


class Line(_Part):
    """One execution of one step."""

    v: Annotated[Literal[1], doc("The version of this format.")]
    run_id: Annotated[str, doc("A UUID shared by every line of one run.")]
    flow: Annotated[str, doc("The flow's name.")]
    step: Annotated[str, doc("The step's name.")]
    started_at: Annotated[str, doc("When the step started: UTC, with milliseconds.")]
    duration_ms: Annotated[float, doc("How long the exchange took; 0 when skipped.")] = 0
    status: Annotated[Status | None, doc("The outcome.")] = None
    request: Annotated[RecordedRequest | None, doc("What was sent.")] = None
    response: Annotated[RecordedResponse | None, doc("What came back.")] = None
    events: Annotated[list[RecordedEvent] | None, doc("The events of an SSE step.")] = None
    assertions: Annotated[list[RecordedAssertion], doc("One result per matcher.")] = []
    file: Annotated[str | None, doc("The flow's file, relative to where the run started.")] = None
    env: Annotated[str | None, doc("The environment's name.")] = None
    git: Annotated[Git | None, doc("The commit that was checked out.")] = None
    iteration: Annotated[int | None, doc("The data row, from 1.")] = None
    attempts: Annotated[int | None, doc("How often a step with retry was tried.")] = None
    skip_reason: Annotated[str | None, doc("Why the step was skipped.")] = None
    redirects: Annotated[list[str] | None, doc("The URLs followed.")] = None
    close_code: Annotated[int | None, doc("The code that the WebSocket's peer closed with.")] = None
    error: Annotated[Any, doc("Why the step could not be carried out.")] = None
