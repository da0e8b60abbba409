"""The one place that masks. Everything that users see derives from what `mask_record` returns."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate
from typing import Any

from pytest_klaus.engine.secrets import Secrets, Span, merged
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, Record
from pytest_klaus.values import compact, dump_json

# The places of a record that hold free text. The contract's own keys and values are not among them.
_FREE_FIELDS = ("error", "skipReason", "redirects")
_FREE_PARTS = {
    "request": ("url", "headers", "body", "bodyStart"),
    "response": ("headers", "body", "text", "bodyStart"),
    "assertions": ("expected", "actual", "message"),
    "events": ("event", "id", "data"),
}
_BODY_START_BYTES = 1024
_MIN_HEADER_PIECE = 8
_HEADER_PIECE = re.compile(r"^\w+ +(\S+)$|(?:^|[;,] *)(?!(?i:path|domain|expires|max-age|samesite)=)[^=;, ]+=([^;,]+)")


def mask_record(record: Record, *secrets: Secrets, headers: Collection[str] = ()) -> Record:
    """A copy of `record` without the secrets, and without the values of `headers` (lower-case names)."""
    if headers:
        record = record | {side: _without_headers(record[side], headers) for side in _sides(record)}
    texts: list[str] = []
    _collect([holder[key] for holder, key in _free_places(record)], texts)
    replacements = _replacements(texts, secrets)
    if not replacements:
        return record
    masked = dict(record)
    for name in _FREE_PARTS.keys() & record.keys():
        if part := record[name]:
            masked[name] = [dict(item) for item in part] if isinstance(part, list) else dict(part)
    for holder, key in _free_places(masked):
        holder[key] = _replaced(holder[key], replacements.get)
    return masked


def mask_text(text: str, *secrets: Secrets) -> str:
    return _replacements([text], secrets).get(text, text)


def learn_headers(record: Record, names: Collection[str], secrets: Secrets) -> None:
    """Makes secrets of the values of the named headers, so that an echo of one is masked too."""
    for side in _sides(record):
        for name, value in record[side].get("headers", {}).items():
            if name.lower() in names and isinstance(value, str):
                learn_header(value, secrets)


def learn_header(value: str, secrets: Secrets) -> None:
    """The whole value, and in it a token after its scheme and each cookie's value."""
    secrets.add(value)
    for token, cookie in _HEADER_PIECE.findall(value):
        if len(token or cookie) >= _MIN_HEADER_PIECE:
            secrets.add(token or cookie)


def for_logs(record: Record, secrets: Secrets, headers: Collection[str]) -> Record:
    """A stored `record` as failure text may show it: without credential headers, wherever their values recur."""
    credentials, hidden = Secrets(), CREDENTIAL_HEADERS.union(name.lower() for name in headers)
    learn_headers(record, hidden, credentials)
    return mask_record(record, credentials, secrets, headers=hidden)


def with_bodies_limited(masked: Record, max_bytes: int) -> Record:
    """Comes after masking: a cut could leave half a secret that nothing would recognise."""
    limited = dict(masked)
    for side in _sides(masked):
        if "body" in masked[side]:
            body = masked[side]["body"]
            data = body.encode("utf-8", "replace") if isinstance(body, str) else dump_json(body)
            if len(data) > max_bytes:
                start = data[: min(max_bytes, _BODY_START_BYTES)].decode("utf-8", "ignore")
                limited[side] = {key: value for key, value in masked[side].items() if key != "body"}
                limited[side] |= {"bodySize": len(data), "bodyStart": start}
    return limited


def _sides(record: Record) -> list[str]:
    return [side for side in ("request", "response") if record.get(side)]


def _without_headers(side: Record, names: Collection[str]) -> Record:
    headers = {name: MASK if name.lower() in names else value for name, value in side.get("headers", {}).items()}
    return side | {"headers": headers}


def _free_places(record: Record) -> Iterator[tuple[Record, str]]:
    yield from ((record, key) for key in _FREE_FIELDS if key in record)
    for name, keys in _FREE_PARTS.items():
        if part := record.get(name):
            for holder in part if isinstance(part, list) else [part]:
                for key in keys:
                    if key in holder:
                        yield holder, key


def _collect(values: Any, texts: list[str]) -> None:
    for value in values:
        kind = type(value)
        if kind is str:
            texts.append(value)
        elif kind is dict:
            texts += value
            _collect(value.values(), texts)
        elif kind is list:
            _collect(value, texts)
        elif kind is int or kind is float:
            texts.append(_number_text(value))


def _number_text(number: float) -> str:
    return str(number) if isinstance(number, int) else compact(number)


def _replacements(texts: list[str], secrets: tuple[Secrets, ...]) -> dict[str, str]:
    """The masked form of each text that holds a secret. One search covers all texts, however many and small."""
    if not any(secrets):
        return {}
    texts = list(dict.fromkeys(texts))
    joined = "\0".join(texts)
    spans = merged(span for known in secrets if known for span in known.spans(joined))
    if not spans:
        return {}
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    by_text: dict[int, list[Span]] = {}
    for start, end in spans:
        for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
            local = max(start - starts[index], 0), min(end - starts[index], len(texts[index]))
            if local[0] < local[1]:
                by_text.setdefault(index, []).append(local)
    return {texts[index]: _blanked(texts[index], local_spans) for index, local_spans in by_text.items()}


def _blanked(text: str, spans: list[Span]) -> str:
    kept_from = [0, *(end for _, end in spans)]
    kept_to = [*(start for start, _ in spans), len(text)]
    return MASK.join(text[start:end] for start, end in zip(kept_from, kept_to, strict=True))


def _replaced(value: Any, replacement: Callable[[str, Any], Any]) -> Any:
    kind = type(value)
    if kind is str:
        return replacement(value, value)
    if kind is list:
        return [_replaced(item, replacement) for item in value]
    if kind is int or kind is float:
        return replacement(_number_text(value), value)
    if kind is not dict:
        return value
    members: dict[str, Any] = {}
    for key, member in value.items():
        name = replacement(key, key)
        if name != key and (name in members or name in value):
            name = f"{name} ({len(members) + 1})"
        members[name] = _replaced(member, replacement)
    return members
