"""A set of secrets, and the search for them in a text."""

import re
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_klaus.masking import encodings
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.needles import Needles, Span, Words
from pytest_klaus.values import is_number, leaves, plain_text

_BASE64_TAIL = re.compile(r"[A-Za-z0-9+/_-]{0,3}={1,2}|[A-Za-z0-9+/_-]?")


class Secrets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: set[str] = set()
        # For a base64 form: whether the character before it is partly the secret's. None for any other.
        self._needles: dict[str, bool | None] = {}
        self._long = Needles(gram=5, stride=4)
        self._short = Needles(gram=MIN_LENGTH, stride=1)
        self._words = Words(MIN_LENGTH - 1)

    def __bool__(self) -> bool:
        return bool(self._known)

    def add(self, secret: str) -> None:
        """Ignores text under four characters, which would match all over."""
        if len(secret) < MIN_LENGTH or secret in self._known:
            return
        needles: dict[str, bool | None] = dict(encodings.base64_forms(secret))
        needles |= dict.fromkeys(encodings.plain_forms(secret))
        with self._lock:
            # A search on another thread needs a needle's entry here as soon as it can find the needle.
            self._needles |= needles
            for needle in needles:
                (self._long if len(needle) >= self._long.min_length else self._short).add(needle)
            self._known.add(secret)

    def add_named(self, value: Any) -> None:
        """A value that the user declared secret. A short one is masked where it stands as a word of its own."""
        if isinstance(value, dict | list):
            for leaf in leaves(value):
                if isinstance(leaf, str) or is_number(leaf):
                    self.add(plain_text(leaf))
        elif isinstance(value, str) or is_number(value):
            text = plain_text(value)
            if text.strip() and len(text) < MIN_LENGTH and text not in self._known:
                self._words.add(text)
                self._known.add(text)
            self.add(text)

    def known(self) -> list[str]:
        with self._lock:
            return list(self._known)

    def spans(self, text: str) -> list[Span]:
        """Where secrets stand in `text`: ascending, with those that overlap made one."""
        layers = encodings.layers(text)
        found: list[Span] = []
        while layers:
            layer = layers.pop()
            if found:
                offsets = encodings.offsets_before_peeling(layer, [offset for span in found for offset in span])
                found = list(zip(offsets, offsets, strict=True))
            found = merged([*found, *self._occurrences(layer)])
        return found

    def _occurrences(self, text: str) -> Iterator[Span]:
        yield from self._words.find(text)
        haystack = encodings.comparable(text)
        for needles in (self._long, self._short):
            for needle, start, end in needles.find(haystack):
                shares_start = self._needles[needle]
                if shares_start is None:
                    yield start, end
                else:
                    tail = _BASE64_TAIL.match(text, end)
                    yield max(start - shares_start, 0), tail.end() if tail else end


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result
