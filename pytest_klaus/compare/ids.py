"""Tells the names that people choose from ids and random text."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any

from pytest_klaus.base import lazy
from pytest_klaus.masking.shapes import NAME_PIECE

# After each letter, those that often follow it in a word. Over half of all pairs are not among them.
_FOLLOWERS = (
    "abcdfgiklmnprstuvwxyz baeijlorsuy caehiklortucy dadeiglmorsuvy eabcdefgilmnopqrstvwxy faefilortuy gaeghilnorsu "
    "haeimortuy iabcdefgklmnoprstvxz jaeosu kaeinsu ladeilostuy mabeilmopsu nacdefgiklnostuvy oabcdfgiklmnoprstuvwx "
    "padehiloprstu qu racdegiklmnorstuvy sacehikmopqstuwy tacehilorstuy uabcdegilmnprstu vaeio waehinors xaceipt "
    "yelmopst zaeio"
)
_COMMON_PAIRS = frozenset((group[0], letter) for group in _FOLLOWERS.split() for letter in group[1:])
# A shorter one may be an abbreviation.
_WORD = lazy.pattern(r"[A-Z]?[a-z]{5,}")
_MIN_ODD_PAIRS = 3
_MIN_SCRAMBLED = 8
_MAX_MEAN_PIECE = 2.5
_MAX_SYLLABLE = 3
_NAMES_AN_ID = lazy.pattern(r"(?i)(?:id|slug|key|name|code|token|ref|handle|login)$")
_MAX_DEPTH = 3
_MAX_ITEMS = 100


def is_gibberish(texts: Iterable[str]) -> bool:
    """Whether, taken together, they read like random letters."""
    counts = list(map(_odd_pairs, texts))
    odd, letters = sum(odd for odd, _ in counts), sum(letters for _, letters in counts)
    return odd >= _MIN_ODD_PAIRS and 3 * odd > letters


@lru_cache(maxsize=4096)
def _odd_pairs(text: str) -> tuple[int, int]:
    if _is_scrambled(text):
        return len(text) - 1, len(text) - 1
    return _odd_in(_WORD.findall(text))


def _odd_in(words: Iterable[str]) -> tuple[int, int]:
    pairs = [pair for word in words for pair in pairwise(word.lower())]
    return sum(pair not in _COMMON_PAIRS for pair in pairs), len(pairs)


def _is_scrambled(text: str) -> bool:
    """Whether capitals, small letters and digits take turns faster than in camel case, and spell no word."""
    if len(text) < _MIN_SCRAMBLED or text in (text.lower(), text.upper()):
        return False
    pieces = NAME_PIECE.findall(text)
    has_word = any(len(piece) > _MAX_SYLLABLE and not _odd_in([piece])[0] for piece in pieces)
    return len(text) < _MAX_MEAN_PIECE * len(pieces) and not has_word


def ids_in(*bodies: Any) -> Iterator[str]:
    """The texts under names such as `id` and `slug`, near the top of these bodies."""
    level = list(bodies)
    for _ in range(_MAX_DEPTH):
        objects = [item for value in level for item in (value[:_MAX_ITEMS] if isinstance(value, list) else [value])]
        members = [member for value in objects if isinstance(value, dict) for member in value.items()]
        yield from (value for name, value in members if isinstance(value, str) and _NAMES_AN_ID.search(name))
        level = [value for _, value in members]
