"""A set of secrets, and the search for them in a text."""

import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_klaus.engine import secret_forms
from pytest_klaus.engine.secret_forms import MIN_LENGTH
from pytest_klaus.values import as_text, is_number, leaves

Span = tuple[int, int]

# With more needles than this, an index picks the few worth a search. Else every token that a run captures
# would slow every later step. A needle of _GRAM + _STRIDE - 1 characters covers a gram that starts on a stride.
_FEW_NEEDLES = 48
_GRAM = 5
_STRIDE = 4
_BASE64_TAIL = re.compile(r"[A-Za-z0-9+/_-]{0,3}={1,2}|[A-Za-z0-9+/_-]?")


class Secrets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: set[str] = set()
        # For a base64 form: whether the character before it is partly the secret's. None for any other.
        self._needles: dict[str, bool | None] = {}
        self._by_gram: dict[str, list[str]] = {}
        self._unindexed: list[str] = []
        self._short: list[re.Pattern[str]] = []

    def __bool__(self) -> bool:
        return bool(self._known)

    def add(self, secret: str) -> None:
        """Ignores text under four characters, which would match all over."""
        if len(secret) < MIN_LENGTH or secret in self._known:
            return
        needles: dict[str, bool | None] = dict(secret_forms.base64_forms(secret))
        needles |= dict.fromkeys(secret_forms.plain_forms(secret))
        with self._lock:
            for needle in needles.keys() - self._needles.keys():
                if len(needle) < _GRAM + _STRIDE - 1:
                    self._unindexed.append(needle)
                else:
                    for end in range(len(needle) - _STRIDE + 1, len(needle) + 1):
                        self._by_gram.setdefault(needle[end - _GRAM : end], []).append(needle)
            self._needles |= needles
            self._known.add(secret)

    def add_named(self, value: Any) -> None:
        """A value that the user declared secret. A short one is masked where it stands as a word of its own."""
        if isinstance(value, dict | list):
            for leaf in leaves(value):
                if isinstance(leaf, str) or is_number(leaf):
                    self.add(as_text(leaf))
        elif isinstance(value, str) or is_number(value):
            text = as_text(value)
            if text.strip() and len(text) < MIN_LENGTH and text not in self._known:
                self._short = [*self._short, re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")]
                self._known.add(text)
            self.add(text)

    def spans(self, text: str) -> list[Span]:
        """Where secrets stand in `text`: ascending, with those that overlap made one."""
        layers = secret_forms.layers(text)
        found: list[Span] = []
        while layers:
            layer = layers.pop()
            if found:
                offsets = secret_forms.offsets_before_peeling(layer, [offset for span in found for offset in span])
                found = list(zip(offsets, offsets, strict=True))
            found = merged([*found, *self._occurrences(layer)])
        return found

    def _occurrences(self, text: str) -> Iterator[Span]:
        for word in self._short:
            yield from (match.span() for match in word.finditer(text))
        haystack = secret_forms.comparable(text)
        for needle in self._candidates(haystack):
            size = len(needle)
            start = haystack.find(needle)
            while start >= 0:
                last = start
                while (overlapping := haystack.rfind(needle, last + 1, last + 2 * size - 1)) >= 0:
                    last = overlapping
                shares_start = self._needles[needle]
                if shares_start is None:
                    yield start, last + size
                else:
                    tail = _BASE64_TAIL.match(text, last + size)
                    yield max(start - shares_start, 0), tail.end() if tail else last + size
                start = haystack.find(needle, last + size)

    def _candidates(self, text: str) -> Iterable[str]:
        with self._lock:
            if len(self._needles) <= _FEW_NEEDLES:
                return list(self._needles)
            grams = (text[start : start + _GRAM] for start in range(0, len(text), _STRIDE))
            present = set(filter(self._by_gram.__contains__, grams))
            return {needle for gram in present for needle in self._by_gram[gram]}.union(self._unindexed)


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result
