"""How two executions of a step differ, and which of the differences are noise."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from pytest_klaus.records import JsonObject, RecordedResponse, StepRecord
from pytest_klaus.values import ABSENT, member_path, parse_json, type_name

_HEADERS = "response.headers."
_NOISY_HEADER = re.compile(
    r"date|age|expires|etag|last-modified|content-length|server-timing|traceparent|tracestate|cf-ray|x-amz-cf-id"
    r"|sec-websocket-accept|x-runtime|x-(?:response|process)-time|x-envoy-upstream-service-time|(?:x-)?rate-?limit-(?:remaining|reset)"
    r"|.*(?:request|correlation|trace|span)-?id"
)


class Difference(NamedTuple):
    path: str
    kind: Literal["changed", "type", "added", "removed"]
    before: Any
    after: Any
    is_noise: bool = False


def differences(before: StepRecord, after: StepRecord) -> Iterator[Difference]:
    """Of the outcome, and of the responses and events if both got that far."""
    yield from between("status", before.status, after.status)
    if before.response and after.response:
        yield from between("response", _response(before, before.response), _response(after, after.response))
        yield from between("events", _events(before), _events(after))


def _response(record: StepRecord, response: RecordedResponse) -> JsonObject:
    body = response.body
    if record.kind == "ws" and isinstance(body, list):
        body = [_structured(message) for message in body]
    others = {k: v for k, v in replace(response, body=ABSENT).as_json().items() if k != "headers"}
    headers = {name.lower(): value for name, value in response.headers.items()}
    return {"status": response.status, "body": body} | others | {"headers": headers}


def _events(record: StepRecord) -> Any:
    if record.events is None:
        return ABSENT
    return [event.as_json() | {"data": _structured(event.data)} for event in record.events]


def _structured(item: Any) -> Any:
    """Looking inside a JSON message keeps one timestamp from making all of it noise."""
    value = parse_json(item) if isinstance(item, str) else item
    return value if isinstance(value, dict | list) else item


def between(path: str, before: Any, after: Any) -> Iterator[Difference]:
    if before is ABSENT or after is ABSENT:
        if before is not after:
            yield Difference(path, "added" if before is ABSENT else "removed", before, after)
    elif type_name(before) != type_name(after):
        yield Difference(path, "type", before, after)
    elif isinstance(before, dict):
        for key in before | after:
            yield from between(member_path(path, key), before.get(key, ABSENT), after.get(key, ABSENT))
    elif isinstance(before, list):
        for index in range(max(len(before), len(after))):
            old, new = (items[index] if index < len(items) else ABSENT for items in (before, after))
            yield from between(f"{path}[{index}]", old, new)
    elif before != after:
        yield Difference(path, "changed", before, after)


def noisy_places(passes: Iterable[StepRecord]) -> set[str]:
    """The places whose value changed in most consecutive pairs of `passes`."""
    changes: Counter[str] = Counter()
    pairs = 0
    for before, after in pairwise(passes):
        pairs += 1
        changes.update(found.path for found in differences(before, after) if found.kind == "changed")
    return {path for path, count in changes.items() if count * 2 > pairs}


def with_noise_marked(found: Iterable[Difference], noisy: set[str]) -> list[Difference]:
    """Only a changed value can be noise: another type or a vanished member is always news."""
    return [
        difference._replace(is_noise=True)
        if difference.kind == "changed" and (difference.path in noisy or _is_noisy_header(difference.path))
        else difference
        for difference in found
    ]


def _is_noisy_header(path: str) -> bool:
    return path.startswith(_HEADERS) and bool(_NOISY_HEADER.fullmatch(path.removeprefix(_HEADERS)))


def ignoring(paths: Iterable[str], headers: Iterable[str]) -> re.Pattern[str]:
    """Matches the paths at and below those given. `*` stands for one member or index, `$` for the response body."""
    full = [member_path("response.headers", name.lower()) for name in headers]
    for path in paths:
        rooted = re.sub(r"^(?:\$|body)(?=[.\[]|$)", "response.body", path)
        full.append(
            rooted if re.match(r"(?:response|events)(?:[.\[]|$)|status$", rooted) else f"response.body.{rooted}"
        )
    patterns = (re.escape(path).replace(r"\*", r"[^.\[\]]*") + r"(?![^.\[])" for path in full)
    return re.compile("|".join(patterns) or "(?!)")
