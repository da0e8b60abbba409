"""The one place that masks. Everything that users see derives from what `mask_record` returns."""

import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable
from functools import cache
from itertools import accumulate, compress
from operator import is_
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from pytest_klaus.digits import Digits
from pytest_klaus.engine.secret_members import exchanged_values, learn_members
from pytest_klaus.flow.config import MaskSettings
from pytest_klaus.language.jsonpath import SoleMatch
from pytest_klaus.masking.needles import Span
from pytest_klaus.masking.numbers import behind_exponents
from pytest_klaus.masking.secrets import Secrets, merged
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, UNMASKED_FIELDS, Recorded, RecordedMessage, StepRecord
from pytest_klaus.values import plain_text

R = TypeVar("R", bound=Recorded)

# Texts are searched together, but only so many and so long, or a large body would be in memory several times.
_BATCH_TEXTS = 20_000
_LONG_TEXT = 2**16
_MIN_PIECE = 6
_MIN_END = 3
_MIN_HEADER_PIECE = 8
_HEADER_PIECE = re.compile(r"^\w+ +(\S+)$|(?:^|[;,] *)(?!(?i:path|domain|expires|max-age|samesite)=)[^=;, ]+=([^;,]+)")


def mask_record(record: R, *secrets: Secrets) -> R:
    """`record` without the secrets, in every field that is not one of UNMASKED_FIELDS. `record` is not changed."""
    if not any(secrets):
        return record
    texts: list[str] = []
    replacements: dict[str, str] = {}

    def search(batch: list[str]) -> None:
        replacements.update(_replacements(batch, secrets))
        batch.clear()

    _collect([record], texts, search)
    search(texts)
    masked: R = _replaced(record, replacements.get) if replacements else record
    return masked


def mask_text(text: str, *secrets: Secrets) -> str:
    return _replacements([text], secrets).get(text, text)


def mask_pieces(text: str, *secrets: Secrets) -> str:
    """Masks text from pytest, which shortens long values with "..." and so leaves pieces of a secret."""
    text = mask_text(text, *secrets)
    if "..." not in text and "Skipping" not in text:
        return text
    known = [secret for group in secrets for secret in group.known()]
    pieces = {secret[at : at + _MIN_PIECE] for secret in known for at in range(len(secret) - _MIN_PIECE + 1)}
    spans = [(at, at + _MIN_PIECE) for at in range(len(text)) if text[at : at + _MIN_PIECE] in pieces]
    # Next to a "...", even three characters of a secret's start or end are masked.
    for size in range(_MIN_END, _MIN_PIECE):
        starts, ends = {secret[:size] for secret in known}, {secret[-size:] for secret in known}
        for before, after in (cut.span() for cut in re.finditer(r"\.\.\.", text)):
            spans += [(before - size, before)] if text[max(before - size, 0) : before] in starts else []
            spans += [(after, after + size)] if text[after : after + size] in ends else []
    return _blanked(text, merged((max(start, 0), min(end, len(text))) for start, end in spans))


def without_headers(record: StepRecord, names: Collection[str]) -> StepRecord:
    """`record` without the values of the headers of these lower-case names."""

    def hidden(side: RecordedMessage) -> RecordedMessage:
        return replace(side, headers={key: MASK if key.lower() in names else v for key, v in side.headers.items()})

    return replace(record, **{name: hidden(side) for name, side in record.sides.items()})


def learn_headers(record: StepRecord, names: Collection[str], secrets: Secrets) -> None:
    """Makes secrets of the values of the named headers, so that an echo of one is masked too."""
    for side in record.sides.values():
        for name, value in side.headers.items():
            if name.lower() in names and isinstance(value, str):
                learn_header(value, secrets)


def learn_header(value: str, secrets: Secrets) -> None:
    """Makes secrets of a header's whole value, of the token after its scheme, and of each cookie's value."""
    secrets.add(value)
    for token, cookie in _HEADER_PIECE.findall(value):
        if len(token or cookie) >= _MIN_HEADER_PIECE:
            secrets.add(token or cookie)


def for_logs(record: StepRecord, secrets: Secrets, settings: MaskSettings) -> StepRecord:
    """A stored `record` as failure text may show it: without credential headers, and with today's `mask` applied."""
    credentials, hidden = Secrets(), CREDENTIAL_HEADERS.union(name.lower() for name in settings.headers)
    learn_headers(record, hidden, credentials)
    if settings.members:
        learn_members(exchanged_values(record), settings.members, credentials)
    return mask_record(without_headers(record, hidden), credentials, secrets)


@cache
def _are_masked(fields: tuple[str, ...]) -> list[bool]:
    return [name not in UNMASKED_FIELDS for name in fields]


def _collect(values: Iterable[Any], texts: list[str], search: Callable[[list[str]], None]) -> None:
    """Adds every key, text and number below `values` to `texts`, which `search` empties whenever it is full."""
    for value in values:
        if value is None:
            continue
        kind = type(value)
        if kind is str:
            if len(value) > _LONG_TEXT:
                search([value])
            else:
                texts.append(value)
        elif kind is int or kind is float:
            texts.append(_number_text(value))
        elif kind is dict:
            texts += value
            _collect(value.values(), texts, search)
        elif kind is list or kind is SoleMatch:
            for start in range(0, len(value), _BATCH_TEXTS):
                _collect(value[start : start + _BATCH_TEXTS], texts, search)
        elif kind is Digits:
            texts += value.text, _number_text(value)
        elif isinstance(value, Recorded):
            _collect(compress(astuple(value), _are_masked(value.__struct_fields__)), texts, search)
    if len(texts) > _BATCH_TEXTS:
        search(texts)


def _number_text(number: float) -> str:
    return str(number) if isinstance(number, int) else plain_text(number)


def _replacements(texts: list[str], secrets: tuple[Secrets, ...]) -> dict[str, str]:
    """The masked form of each text that holds a secret. One search covers all texts, however many and small."""
    if not any(secrets):
        return {}
    texts = list(dict.fromkeys(texts))
    joined = "\0".join(texts)

    def find_secrets(text: str) -> list[Span]:
        return [span for known in secrets if known for span in known.spans(text)]

    if not (spans := find_secrets(joined) + behind_exponents(joined, find_secrets)):
        return {}
    starts = [0, *accumulate(len(text) + 1 for text in texts)]
    by_text: dict[int, list[Span]] = {}
    for start, end in merged(spans):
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
    """`value` with its texts replaced. A list or a dict that holds no secret is not copied."""
    kind = type(value)
    if kind is str:
        return replacement(value, value)
    if kind is list or kind is SoleMatch:
        items = [_replaced(item, replacement) for item in value]
        return value if kind is list and all(map(is_, items, value)) else items
    if kind is int or kind is float:
        return replacement(_number_text(value), value)
    if kind is Digits:
        return replacement(_number_text(value), None) or replacement(value.text, value)
    if isinstance(value, Recorded):
        names = value.__struct_fields__
        fields = compress(zip(names, astuple(value), strict=True), _are_masked(names))
        return replace(value, **{name: _replaced(field, replacement) for name, field in fields if field is not None})
    if kind is not dict:
        return value
    members: dict[str, Any] = {}
    for key, member in value.items():
        name = replacement(key, key)
        if name != key and (name in members or name in value):
            name = f"{name} ({len(members) + 1})"
        members[name] = _replaced(member, replacement)
    is_same = all(map(is_, members, value)) and all(map(is_, members.values(), value.values()))
    return value if is_same else members
