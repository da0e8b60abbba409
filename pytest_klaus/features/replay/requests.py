"""Compares a request with the recorded one. `***` on either side matches any text."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, quote

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import URL, as_sent, sent_target
from pytest_klaus.base.values import ABSENT, brief, json_equal
from pytest_klaus.compare.noise import is_noisy_header
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.features.replay.masked_matching import has_mask
from pytest_klaus.features.replay.step_replay import StepReplay
from pytest_klaus.masking.masked_values import is_masked, may_be_equal, may_start_alike, paired_values, parsed_item
from pytest_klaus.model.records import MASK, RecordedRequest, StepRecord
from pytest_klaus.model.size_limits import as_cut, cut_of

_KINDS = {"http": "a request", "sse": "an event stream", "ws": "a WebSocket", "call": "a call"}
_SHOWN = 5
_LONG_TEXT = 100
_WORD_SO_FAR = re.compile(r"\w{0,30}\Z")
# Origins are not compared. This stands in for one, so that `***/users` can match `http://host/users`.
_ORIGIN = "origin:"
_ANY_ORIGIN = "http://origin/"
_AN_ORIGIN = re.compile(r"\b(?:http|ws)s?://[^/\s]+")
_MASKS = re.compile(rf"(?:{re.escape(MASK)}|{quote(MASK)})+")


def require_same(
    line: StepRecord, action: Action, replay: StepReplay, messages: Callable[[Any], Any] | None = None
) -> None:
    """A WebSocket's messages are known only once its script has run. `messages` then gets those that were recorded."""
    kind, recorded, request = action.step.kind, line.request, action.exchange.request
    assert recorded is not None and request is not None
    # Older lines have no `kind`, so an event stream that got no response reads as a plain request.
    if line.kind != kind and (line.response or kind != "sse"):
        raise StepError(f"the step is {_KINDS[kind]}, but was recorded as {_KINDS.get(line.kind, line.kind)}")
    if kind == "ws":
        opened = replace(recorded, url=request.url, headers=request.headers)
        request = replace(recorded, body=messages(recorded.body)) if messages else opened
    if _first_changes(recorded, request) or _differs_past_the_cut(recorded, request):
        masked = [action.context.scope.masker.request(side) for side in (recorded, request)]
        if changes := _first_changes(*masked):
            raise StepError(f"the request is not the recorded one; {'; '.join(changes)}")
        if _differs_past_the_cut(*masked):
            replay.not_checked["the end of the request's body"] = None


def _first_changes(recorded: RecordedRequest, now: RecordedRequest) -> list[str]:
    """The first few differences, each as a message."""
    found = list(islice(_changes(recorded, now), _SHOWN + 1))
    return [*found[:_SHOWN], "and more"] if len(found) > _SHOWN else found


def _differs_past_the_cut(recorded: RecordedRequest, now: RecordedRequest) -> bool:
    """Compares a body that history shortened by size and hash. Different masking also makes these differ."""
    if (cut := cut_of(recorded, "body")) is None:
        return False
    ours = as_cut("" if now.body is ABSENT else now.body)
    return ours.size != cut.size or cut.sha256 not in (None, ours.sha256)


def _changes(recorded: RecordedRequest, now: RecordedRequest) -> Iterator[str]:
    yield from _value_changes("method", recorded.method.upper(), now.method)
    if recorded.url != now.url and MASK not in (recorded.url, now.url):
        (old_path, old_query), (path, query) = _target(recorded.url), _target(now.url)
        if not _is_same(old_path, path):
            yield _words("path", old_path.removeprefix(_ORIGIN), path.removeprefix(_ORIGIN))
        # A mask at the end of a path may hide a query.
        if not ((old_path.endswith(MASK) and not old_query) or (path.endswith(MASK) and not query)) or old_path == path:
            yield from _value_changes("query", old_query, query)
    yield from _header_changes(recorded, now)
    if cut := cut_of(recorded, "body"):
        is_masked_anywhere = MASK in cut.start or has_mask(now.body)
        starts_alike = now.body is not ABSENT and may_start_alike(cut.start, as_cut(now.body).start)
        if not starts_alike or (_differs_past_the_cut(recorded, now) and not is_masked_anywhere):
            yield f"body: it is not the one of {cut.size:,} bytes, of which history kept only the start"
    elif recorded.binary is None:
        yield from _value_changes("body", recorded.body, now.body)
    if recorded.upload_sha256 and now.upload_sha256 and recorded.upload_sha256 != now.upload_sha256:
        yield "body: an uploaded file has other bytes"


def _header_changes(recorded: RecordedRequest, now: RecordedRequest) -> Iterator[str]:
    old, new = (
        {
            name.lower(): _without_origins(value)
            for name, value in side.headers.items()
            if not is_noisy_header(name.lower())
        }
        for side in (recorded, now)
    )
    if "authorization" not in new:
        # It may be from `auth`, which a replay does not apply.
        old.pop("authorization", None)
    yield from _value_changes("headers", old, new)


def _without_origins(value: Any) -> Any:
    return _AN_ORIGIN.sub(MASK, value) if isinstance(value, str) else value


def _target(url: str) -> tuple[str, dict[str, Any]]:
    if parts := URL.match(url):
        target = f"{_ORIGIN}/{sent_target(parts).removeprefix('/')}"
    else:
        # Its origin is masked.
        target = as_sent(_ANY_ORIGIN + url).removeprefix(_ANY_ORIGIN)
    path, _, query = target.partition("?")
    fields: dict[str, list[str]] = {}
    for name, value in parse_qsl(query, keep_blank_values=True, errors="backslashreplace"):
        fields.setdefault(name, []).append(value)
    return _MASKS.sub(MASK, path), {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _value_changes(root: str, recorded: Any, now: Any) -> Iterator[str]:
    for path, old, new in paired_values(recorded, now, root):
        if not _is_same(old, new):
            # Masking a credential inside JSON text also removes its whitespace, so compare the parsed values.
            inner = [parsed_item(side) for side in (old, new)] if is_masked(old) and isinstance(new, str) else [None]
            is_json = all(isinstance(side, dict | list) for side in inner)
            yield from _value_changes(path, *inner) if is_json else [_words(path, old, new)]


def _is_same(old: Any, new: Any) -> bool:
    if old is ABSENT or new is ABSENT:
        return old is new
    if json_equal(old, new) or MASK in (old, new):
        return True
    return may_be_equal(*(_MASKS.sub(MASK, side) if isinstance(side, str) else side for side in (old, new)))


def _words(path: str, old: Any, new: Any) -> str:
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _LONG_TEXT:
        start = _WORD_SO_FAR.search(same := os.path.commonprefix([old, new]), max(len(same) - _LONG_TEXT, 0))
        old, new = (_excerpt(text, start.start() if start else len(same)) for text in (old, new))
    return f"{path}: recorded {brief(old)}, now {brief(new)}"


def _excerpt(text: str, start: int) -> str:
    end = start + _LONG_TEXT - 20
    return ("..." if start else "") + text[start:end] + ("..." if text[end:] else "")
