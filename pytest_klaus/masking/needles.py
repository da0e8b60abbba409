"""Finds any number of texts in another, in a time that does not grow with their number."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# Up to this many, a search for each is quicker than one pass that looks everything up.
_FEW = 48
_WORD_START = re.compile(r"(?<![^\W_])")


class Needles:
    """Texts of at least `min_length` characters. One thread at a time may add, while others search.

    A search looks up the `gram` characters at every `stride`th offset. Each needle covers at least one such piece.
    """

    def __init__(self, gram: int, stride: int) -> None:
        self.min_length = gram + stride - 1
        self._gram = gram
        self._stride = stride
        self._all: set[str] = set()
        # For a piece: how far into a needle it lies, and that needle's length. Needles that end alike share these.
        self._pieces: dict[str, tuple[tuple[int, int], ...]] = {}

    def __len__(self) -> int:
        return len(self._all)

    def add(self, needle: str) -> None:
        size = len(needle)
        for offset in range(size - self.min_length, size - self._gram + 1):
            piece = needle[offset : offset + self._gram]
            if (offset, size) not in (known := self._pieces.get(piece, ())):
                self._pieces[piece] = (*known, (offset, size))
        self._all.add(needle)

    def find(self, text: str) -> Iterator[tuple[str, int, int]]:
        """Each needle with a start and an end. Occurrences of one needle that overlap come as one."""
        return self._look_up(text) if len(self._all) > _FEW else self._search_for_each(text)

    def _search_for_each(self, text: str) -> Iterator[tuple[str, int, int]]:
        for needle in list(self._all):
            size = len(needle)
            start = text.find(needle)
            while start >= 0:
                last = start
                while (overlapping := text.rfind(needle, last + 1, last + 2 * size - 1)) >= 0:
                    last = overlapping
                yield needle, start, last + size
                start = text.find(needle, last + size)

    def _look_up(self, text: str) -> Iterator[tuple[str, int, int]]:
        gram, pieces, needles = self._gram, self._pieces, self._all
        latest: dict[str, Span] = {}
        for at in range(0, len(text), self._stride):
            if (piece := text[at : at + gram]) in pieces:
                for offset, size in pieces[piece]:
                    start = at - offset
                    if start >= 0 and (needle := text[start : start + size]) in needles:
                        end = start + len(needle)
                        first, last = latest.get(needle, (start, end))
                        if start >= last:
                            yield needle, first, last
                            first = start
                        latest[needle] = min(first, start), max(last, end)
        yield from ((needle, *span) for needle, span in latest.items())


class Words:
    """Short texts, found only where no letter or digit touches them."""

    def __init__(self) -> None:
        self._max_length = 0
        self._all: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []

    def __len__(self) -> int:
        return len(self._all)

    def add(self, word: str) -> None:
        self._max_length = max(self._max_length, len(word))
        if len(self._all) < _FEW:
            self._patterns.append(re.compile(rf"(?<![^\W_])(?=({re.escape(word)})(?![^\W_]))"))
        self._all.add(word)

    def find(self, text: str) -> Iterator[Span]:
        if len(self._all) <= _FEW:
            yield from (match.span(1) for pattern in self._patterns for match in pattern.finditer(text))
            return
        for start in (match.start() for match in _WORD_START.finditer(text)):
            for end in range(start + 1, min(start + self._max_length, len(text)) + 1):
                if text[start:end] in self._all and not text[end : end + 1].isalnum():
                    yield start, end
