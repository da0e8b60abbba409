"""What a snapshot holds of a step."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.paths import BODY
from pytest_klaus.base.values import ABSENT, indented, json_copy, leaves, type_name
from pytest_klaus.compare.literal_stars import starred
from pytest_klaus.compare.record_view import RecordView, stored_body
from pytest_klaus.features.snapshots.files import STARS
from pytest_klaus.flow.assertions import Snapshot
from pytest_klaus.language.paths.queries import locations
from pytest_klaus.masking.masked_values import is_masked, parsed_item
from pytest_klaus.model.records import MASK, JsonObject, RecordedResponse, StepRecord

IGNORED = "[ignored]"


def block_of(written: bool | Snapshot | None) -> Snapshot:
    """`snapshot: true` takes the defaults."""
    return written if isinstance(written, Snapshot) else Snapshot()


def entry_of(record: StepRecord, block: Snapshot) -> JsonObject:
    """Raises StepError if it would check nothing."""
    assert record.response is not None
    # With its value masked, a cookie would still differ in the date at which it expires.
    headers = {name: MASK if name == "set-cookie" else value for name, value in record.response.headers.items()}
    whole = {"status": record.response.status, "headers": headers, "body": _body(record)}
    entry = _narrowed(whole, block, is_events=record.kind == "sse")
    if "body" in entry and (values := list(leaves(entry["body"]))) and block.ignore and set(values) == {IGNORED}:
        raise StepError('"ignore" leaves nothing of the body, so the snapshot would not check it; ignore less')
    if record.literal_stars:
        paths = {general.removeprefix(f"{BODY}.") for general, _, _ in starred(RecordView(as_record(entry, record)))}
        if literal := sorted(path for path in paths if path_in_record(path, record) in record.literal_stars):
            entry[STARS] = literal
    return entry


def _body(record: StepRecord) -> Any:
    assert record.response is not None
    if binary := record.response.binary:
        return binary.as_json()
    body = stored_body(record)
    if record.events and record.stream:
        return [event.as_json() | {"data": data} for event, data in zip(record.events, body, strict=True)]
    return [] if body is ABSENT else body


def stored_entry(
    stored: JsonObject, record: StepRecord, block: Snapshot, mask: Callable[[StepRecord], StepRecord]
) -> JsonObject:
    """What to compare the entry of `record` with. The file may be older than the rules and settings that mask it."""
    assert record.response is not None
    headers, body = stored.get("headers"), stored.get("body", ABSENT)
    if record.kind == "ws" and isinstance(body, list):
        body = [parsed_item(item) if is_masked(item) else item for item in body]
    elif record.kind == "sse" and isinstance(body, list):
        body = [
            e | {"data": parsed_item(e["data"])} if isinstance(e, dict) and is_masked(e.get("data")) else e
            for e in body
        ]
    response = RecordedResponse(record.response.status, headers=headers if isinstance(headers, dict) else {}, body=body)
    masked = mask(replace(record, events=None, response=response)).response
    parts = {part: getattr(masked, part) for part in ("headers", "body") if stored.get(part)}
    entry = _narrowed(stored | parts, block, is_events=record.kind == "sse")
    return entry | {STARS: stored[STARS]} if STARS in stored else entry


def as_record(entry: JsonObject, record: StepRecord) -> StepRecord:
    """With the entry for its body, to compare it as records are compared."""
    response = RecordedResponse(body={part: value for part, value in entry.items() if part != STARS})
    stars = [f"{BODY}.{path}" for path in entry.get(STARS, ())]
    return replace(record, kind="http", events=None, response=response, literal_stars=stars)


def path_in_record(path: str, record: StepRecord) -> str:
    """The `body` of an entry holds the events of an event stream."""
    is_of_events = record.kind == "sse" and record.stream is not None and path.startswith("body")
    return "events" + path.removeprefix("body") if is_of_events else f"response.{path}"


def _narrowed(entry: JsonObject, block: Snapshot, *, is_events: bool) -> JsonObject:
    """A copy with only what `block` asks for. It is applied to the stored side too, so `ignore` works at once."""
    entry = {part: json_copy(entry[part]) for part in block.include if part in entry}
    if isinstance(headers := entry.get("headers"), dict):
        wanted = {name.lower() for name in block.headers}
        entry["headers"] = {name.lower(): value for name, value in headers.items() if name.lower() in wanted}
    if "body" in entry:
        for path in block.ignore:
            for holder, key, _ in _matches(entry, path, is_events):
                holder[key] = IGNORED
        _sort(entry, block.unordered, is_events)
    return entry


def _sort(entry: JsonObject, paths: list[str], is_events: bool) -> None:
    lists = []
    for path in paths:
        for holder, key, depth in _matches(entry, path, is_events):
            if isinstance(holder[key], list):
                lists.append((depth, holder[key]))
            elif holder[key] not in (IGNORED, None):
                raise StepError(f'"unordered" takes paths of lists, but {path} leads to {type_name(holder[key])}')
    # Inner lists first, since their order decides that of the lists around them.
    for _, items in sorted(lists, key=lambda found: -found[0]):
        items.sort(key=lambda item: indented(item, sort_keys=True))


def _matches(entry: JsonObject, path: str, is_events: bool) -> list[tuple[Any, Any, int]]:
    """The container, key and depth of each match. For SSE events, a path may leave out `data`, as in a capture."""
    found = list(locations(path, entry["body"]))
    if not found and is_events and isinstance(entry["body"], list):
        data = [event.get("data") if isinstance(event, dict) else None for event in entry["body"]]
        found = [(keys[0], "data", *keys[1:]) for keys in locations(path, data) if keys]
    return list(_holders(entry, found))


def _holders(entry: JsonObject, found: list[tuple[Any, ...]]) -> Iterator[tuple[Any, Any, int]]:
    for keys in found:
        holder: Any = entry
        *parents, last = ("body", *keys)
        for key in parents:
            holder = holder[key]
        yield holder, last, len(keys)
