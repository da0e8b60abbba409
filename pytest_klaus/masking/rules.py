"""Whether a value is a credential, given its name and the user's `mask` settings."""

from collections.abc import Iterable
from enum import StrEnum

from pytest_klaus.masking import shapes
from pytest_klaus.masking.names import Rank, meaning_of

_MIN_NEARBY = 20
# MongoDB's ids are this many hexadecimal digits.
_OBJECT_ID = 24
_MIN_DIGITS = {Rank.CREDENTIAL: 5, Rank.PASSWORD: 3}


class Kind(StrEnum):
    """Why a value is taken for a credential, in the audit's words."""

    HEADER = "auth header"
    COOKIE = "cookie"
    NAMED = "named like a credential"
    RANDOM = "random text where a credential could be"
    JWT = "JWT"
    KEY = "shaped like a key"
    URL_PASSWORD = "password in a URL"
    DECLARED = "listed under mask"

    @classmethod
    def of(cls, rank: Rank) -> "Kind":
        return cls.DECLARED if rank is Rank.DECLARED else cls.NAMED if rank >= Rank.CREDENTIAL else cls.RANDOM


class Rules:
    def __init__(
        self,
        members: Iterable[str] = (),
        headers: Iterable[str] = (),
        revealed: Iterable[str] = (),
        *,
        guesses: bool = True,
    ) -> None:
        """Without `guesses`, only the listed members and headers are credentials."""
        self.members = frozenset(map(str.lower, members))
        self.headers = frozenset(map(str.lower, headers))
        self.revealed = frozenset(revealed)
        self.guesses = guesses
        # The member names seen so far that say nothing about their values. Most responses repeat the same ones.
        self.ordinary_names: set[str] = set()
        # Likewise the response headers, with their values, that hold no credential.
        self.harmless_headers: set[tuple[str, str]] = set()
        self._revealed_headers = frozenset(map(str.lower, self.revealed))

    def rank(self, name: str, holder: Rank = Rank.ORDINARY, *, is_handed_out: bool = False) -> Rank:
        """`holder` is the rank of the object that has the member. `is_handed_out`: a path such as /login sent it."""
        if holder is Rank.DECLARED or (self.members and name.lower() in self.members):
            return Rank.DECLARED
        # By exact spelling, since the list also names OS variables: API_KEY must not reveal `api_key`.
        if not self.guesses or name in self.revealed:
            return Rank.REVEALED
        rank, is_generic, is_public = meaning_of(name)
        if rank is not Rank.ORDINARY or is_public:
            return rank
        if is_generic and (holder >= Rank.GROUP or is_handed_out):
            return max(holder, Rank.UNCLEAR)
        return Rank.NEARBY if holder >= Rank.GROUP or is_handed_out else rank

    def header_rank(self, name: str) -> Rank:
        if name.lower() in self.headers:
            return Rank.DECLARED
        return meaning_of(name).rank if self.guesses and name.lower() not in self._revealed_headers else Rank.REVEALED


DEFAULT_RULES = Rules()


def credential_start(rank: Rank, text: str, *, is_sent: bool, is_item: bool = False) -> int | None:
    """If `text` is a credential in a place of that rank: where it starts, which is after a scheme such as `Bearer`."""
    if rank <= Rank.ORDINARY:
        return None
    start = scheme.end() if rank is not Rank.DECLARED and (scheme := shapes.SCHEME.match(text)) else 0
    value = text[start:]
    if rank is Rank.NEARBY:
        is_id = shapes.UUID.search(value) or (len(value) == _OBJECT_ID and not value.strip("0123456789abcdef"))
        is_credential = len(value) >= _MIN_NEARBY and not is_id and shapes.looks_random(value)
    elif rank < Rank.CREDENTIAL:
        is_credential = shapes.looks_random(value)
    elif shapes.is_blank(value):
        is_credential = False
    else:
        is_harmless = shapes.is_constant(value) or (not is_sent and shapes.is_remark(text, is_item=is_item))
        is_credential = rank is Rank.DECLARED or not is_harmless
    return start if is_credential else None


def is_credential_number(rank: Rank, spelling: str) -> bool:
    """A PIN is one, and `"token": 12`, a count, is not."""
    return rank is Rank.DECLARED or (rank in _MIN_DIGITS and len(spelling) >= _MIN_DIGITS[rank])
