"""Replaces known secrets with the mask, wherever a record, a value or a text has them."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cache
from itertools import accumulate, compress
from operator import is_
from typing import Any, TypeVar

from msgspec.structs import astuple, replace

from pytest_klaus.base.digits import Digits
from pytest_klaus.base.values import plain_text
from pytest_klaus.masking.needles import Span
from pytest_klaus.masking.numbers import behind_exponents
from pytest_klaus.masking.secrets import Secrets, merged
from pytest_klaus.masking.shapes import looks_random
from pytest_klaus.model.records import MASK, UNMASKED_FIELDS, Recorded

R = TypeVar("R", bound=Recorded)

# Texts are searched together, but only so many and so long, or a large body would be in memory several times.
_BATCH_TEXTS = 20_000
_LONG_TEXT = 2**16
_MIN_PIECE = 6
_MIN_END = 3


def mask_record(record: R, *secrets: Secrets) -> R:
    """`record` without the secrets, in every field that is not one of UNMASKED_FIELDS. `record` is not changed."""
    masked: R = mask_value(record, *secrets)
    return masked


def mask_value(value: Any, *secrets: Secrets) -> Any:
    if not any(secrets):
        return value
    texts: list[str] = []
    replacements: dict[str, str] = {}

    def search(batch: list[str]) -> None:
        replacements.update(_replacements(batch, secrets))
        batch.clear()

    _collect([value], texts, search)
    search(texts)
    return _replaced(value, replacements.get) if replacements else value


def mask_text(text: str, *secrets: Secrets) -> str:
    return _replacements([text], secrets).get(text, text)


def mask_pieces(text: str, *secrets: Secrets) -> str:
    """Masks text from pytest, which shortens long values with "..." and so leaves pieces of a secret."""
    text = mask_text(text, *secrets)
    if "..." not in text and "Skipping" not in text:
        return text
    # Pieces of a guess such as `wrong-password` are ordinary words.
    known = [
        secret for group in secrets for secret in (*group.declared.known(), *filter(looks_random, group.guesses()))
    ]
    pieces = {secret[at : at + _MIN_PIECE] for secret in known for at in range(len(secret) - _MIN_PIECE + 1)}
    spans = [(at, at + _MIN_PIECE) for at in range(len(text)) if text[at : at + _MIN_PIECE] in pieces]
    # Next to a "...", even three characters of a secret's start or end are masked.
    for size in range(_MIN_END, _MIN_PIECE):
        starts, ends = {secret[:size] for secret in known}, {secret[-size:] for secret in known}
        for before, after in (cut.span() for cut in re.finditer(r"\.\.\.", text)):
            spans += [(before - size, before)] if text[max(before - size, 0) : before] in starts else []
            spans += [(after, after + size)] if text[after : after + size] in ends else []
    return blanked(text, merged((max(start, 0), min(end, len(text))) for start, end in spans))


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
        elif isinstance(value, list):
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
    return {texts[index]: blanked(texts[index], local_spans) for index, local_spans in by_text.items()}


def blanked(text: str, spans: list[Span]) -> str:
    kept_from = [0, *(end for _, end in spans)]
    kept_to = [*(start for start, _ in spans), len(text)]
    return MASK.join(text[start:end] for start, end in zip(kept_from, kept_to, strict=True))


def _replaced(value: Any, replacement: Callable[[str, Any], Any]) -> Any:
    """`value` with its texts replaced. A list or a dict that holds no secret is not copied."""
    kind = type(value)
    if kind is str:
        return replacement(value, value)
    if isinstance(value, list):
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
