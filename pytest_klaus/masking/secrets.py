"""A set of secrets, and the search for them in a text."""

import copy
import re
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, Self

from pytest_klaus.base.values import is_number, leaves, plain_text
from pytest_klaus.masking import encodings, shapes
from pytest_klaus.masking.encodings import MIN_LENGTH
from pytest_klaus.masking.needles import Needles, Span, Words

_BASE64_TAIL = re.compile(r"[A-Za-z0-9+/_-]{0,3}={1,2}|[A-Za-z0-9+/_-]?")
# A longer value is a document rather than a key, and slow to search for.
_MAX_GUESS = 2**14
_MAX_WORDS = 1000
_MIN_IN_ANY_CASE = 8


class Secrets:
    """The values that the user has declared secret, and those that were guessed to be credentials."""

    def __init__(self) -> None:
        self._declared = _Index()
        self._guessed = _Index()
        self._searched = [self._declared, self._guessed]
        self._lower_case = Needles(gram=5, stride=4)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        secrets = cls()
        for text in texts:
            secrets.add(text)
        return secrets

    @classmethod
    def of_words(cls, texts: Iterable[str]) -> Self:
        """A text that is short or a plain word is found only where it stands as a word of its own."""
        secrets = cls()
        for text in islice(dict.fromkeys(texts), _MAX_WORDS):
            if shapes.is_distinctive(text):
                secrets.guess(text)
            elif text.strip():
                secrets._guessed.add_word(text)
        return secrets

    @cached_property
    def declared(self) -> Self:
        """The same set, in which a search passes over the guesses."""
        view = copy.copy(self)
        view._searched = [self._declared]
        return view

    def __bool__(self) -> bool:
        return bool(self._searched[0].texts or self._searched[-1].texts)

    def __contains__(self, text: str) -> bool:
        return text in self._guessed.known or text in self._declared.known

    def add(self, secret: str) -> None:
        """Ignores text under four characters, which would match all over."""
        if len(secret) >= MIN_LENGTH and secret not in self._declared.known:
            self._declared.add(secret)
            if len(secret) >= _MIN_IN_ANY_CASE and secret != secret.lower():
                self._lower_case.add(secret.lower())

    def add_named(self, value: Any) -> None:
        """A value that the user declared secret. A short one is masked where it stands as a word of its own."""
        if isinstance(value, dict | list):
            for leaf in leaves(value):
                if isinstance(leaf, str) or is_number(leaf):
                    self.add(plain_text(leaf))
        elif isinstance(value, str) or is_number(value):
            text = plain_text(value)
            if text.strip() and len(text) < MIN_LENGTH:
                self._declared.add_word(text)
            self.add(text)

    def guess(self, text: str) -> None:
        """A value that seems to be a credential. Ignores one that is short, a plain word, or partly masked."""
        if text not in self and len(text) <= _MAX_GUESS and "***" not in text and shapes.is_distinctive(text):
            self._guessed.add(text)

    def add_derived(self, text: str, source: str) -> None:
        """`text` was made from `source`, and is as secret as that."""
        if self.declared.spans(source):
            self.add(text)
        elif self.spans(source):
            self.guess(text)

    def known(self) -> list[str]:
        return [text for index in self._searched for text in index.texts]

    def guesses(self, start: int = 0) -> list[str]:
        """In the order in which they were made."""
        return self._guessed.texts[start:] if self._guessed in self._searched else []

    def has_piece(self, text: str) -> bool:
        """Whether `text` is a part of a secret."""
        return any(text in index.joined() for index in self._searched)

    def in_lower_case(self, text: str) -> list[str]:
        """The declared secrets that `text` spells in lower case, as it spells them."""
        return [needle for needle, _, _ in self._lower_case.find(text)]

    def spans(self, text: str) -> list[Span]:
        """Where secrets stand in `text`: ascending, with those that overlap made one."""
        layers = encodings.layers(text)
        found: list[Span] = []
        while layers:
            layer = layers.pop()
            if found:
                offsets = encodings.offsets_before_peeling(layer, [offset for span in found for offset in span])
                found = list(zip(offsets, offsets, strict=True))
            found = merged([*found, *(span for index in self._searched if index.texts for span in index.find(layer))])
        return found


class _Index:
    """Texts, ready to be searched for in all their encodings."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.known: set[str] = set()
        self._lock = threading.Lock()
        # For a base64 form: whether the character before it is partly the secret's. None for any other.
        self._needles: dict[str, bool | None] = {}
        self._long = Needles(gram=5, stride=4)
        self._short = Needles(gram=MIN_LENGTH, stride=1)
        self._words = Words()
        self._joined = 0, ""

    def add(self, text: str) -> None:
        needles: dict[str, bool | None] = dict(encodings.base64_forms(text))
        needles |= dict.fromkeys(encodings.plain_forms(text))
        with self._lock:
            # A search on another thread needs a needle's entry here as soon as it can find the needle.
            self._needles |= needles
            for needle in needles:
                (self._long if len(needle) >= self._long.min_length else self._short).add(needle)
            self.texts.append(text)
            self.known.add(text)

    def joined(self) -> str:
        count, text = self._joined
        if more := self.texts[count:]:
            self._joined = count + len(more), (text := "\0".join([text, *more]))
        return text

    def add_word(self, text: str) -> None:
        if text not in self.known:
            self._words.add(text)
            self.texts.append(text)
            self.known.add(text)

    def find(self, text: str) -> Iterator[Span]:
        if self._words:
            yield from self._words.find(text)
        haystack = encodings.comparable(text)
        for needles in filter(None, (self._long, self._short)):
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
