"""What a name says about its value. A name is read as words, so `refreshToken` and `X-Refresh-Token` say the same."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from pytest_klaus.base import lazy


class Rank(IntEnum):
    """How likely a value is to be a credential, going by its place. The higher, the fewer values stay readable."""

    # The user has said that it is none.
    REVEALED = 0
    # Only a value with a credential's shape is one.
    ORDINARY = 1
    # It stands among credentials, so long random text is one.
    NEARBY = 2
    # `key` or `code`: random text is one.
    UNCLEAR = 3
    # `tokens` or `session`: likewise, and the members of an object are NEARBY.
    GROUP = 4
    # Any text is one, and a long number.
    CREDENTIAL = 5
    # A short number is one too.
    PASSWORD = 6
    # The user has listed the name.
    DECLARED = 7


class Meaning(NamedTuple):
    rank: Rank
    # Such as `value`: it stands for whatever holds it.
    is_generic: bool = False
    # Such as `userId` or `etag`: random text under it is public.
    is_public: bool = False


_WORD = lazy.pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MAX_NAME = 80
# Words that may follow the telling one, as in `password_confirmation`.
_QUALIFIERS = (
    r"(?: (?:value|confirm|confirmation|again|repeat|hash|digest|new|old|plain|plaintext|raw|hex|base|b|v|encrypted"
    r"|dev|test|staging|prod|admin|user))*$"
)
# These run on a name's words in lower case, joined by spaces. Without \b, a word also counts at the end of another.
_PASSWORD = lazy.pattern(
    r"(?:pass ?(?:words?|wd|phrase|code)|pwd|secret|\b(?:pw|pin|pin code|t?otp|cvv|cvc))" + _QUALIFIERS
)
_CREDENTIAL = lazy.pattern(
    r"(?:token|jwt|bearer|authori[sz]ation|cookie|credentials?|[cx]srf|sess(?:ion)? ?id|client assertion|code verifier"
    r"|\bpass|^x auth$|saml response|(?:recovery|backup) codes?|(?:api|app|access|secret|private|auth|subscription"
    r"|client|consumer|license|master|signing|encryption|functions) ?key)" + _QUALIFIERS
)
_GROUP = lazy.pattern(r"(?:tokens|secrets|cookies|api ?keys|session|auth|authentication)$")
_UNCLEAR = lazy.pattern(
    r"(?:keys?|signature|\b(?:code|sig|sid|pat|appid|hmac|assertion|ticket))$|secret|token|passw|\bauth\b"
)
# Tokens and keys that only mark a position or a request.
_HARMLESS = lazy.pattern(
    r"\b(?:(?:next)?page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|skip|delta|idempotency"
    r"|idempotence) ?(?:token|key)$|\b(?:public|publishable|cache|surrogate|partition|sort|row|object|evaluated|start"
    r"|web ?socket|ssh|gpg|routing|foreign|dedup|deduplication) keys?$"
)
_PUBLIC = lazy.pattern(
    r"\b(?:ids?|[ug]?uid|url|uri|href|at|by|type|name|etag|cursor|next|fingerprint|thumbprint|ref|sub|user|owner|account"
    r"|tenant|org|organization|project|client|avatar|commit|version|revision|build|device|kid|checksum|\w+ sha)$"
)
_GENERIC = frozenset({
    "", "value", "text", "data", "result", "raw", "plain", "access", "refresh", "new", "old", "current", "first",
    "second",
})  # fmt: skip

_PATH = lazy.pattern(r"(?:[^/?#]*//[^/?#]*)?([^?#]*)")
_HANDS_OUT = lazy.pattern(
    r"(?:tokens?|(?:api|access) ?keys?|credentials?|secrets?|log ?in|sign ?(?:in|up)|register|sessions?|\bo?auth"
    r"|authenticate|authorize)(?: json)?$"
)
_MAY_HAND_OUT = lazy.pattern("token|key|cred|secret|log|sign|register|session|auth")
_ACTION = lazy.pattern(r"rotate|regenerate|refresh|renew|roll|reset|create|new|verify|exchange")


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name[-_MAX_NAME:])).lower()


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning:
    words = _words(name)
    if _HARMLESS.search(words):
        return Meaning(Rank.ORDINARY, is_public=True)
    for pattern, rank in ((_PASSWORD, Rank.PASSWORD), (_CREDENTIAL, Rank.CREDENTIAL), (_GROUP, Rank.GROUP)):
        if pattern.search(words):
            return Meaning(rank)
    if _PUBLIC.search(words):
        return Meaning(Rank.ORDINARY, is_public=True)
    return Meaning(Rank.UNCLEAR if _UNCLEAR.search(words) else Rank.ORDINARY, name.lower() in _GENERIC)


def is_session_cookie(name: str) -> bool:
    return meaning_of(name).rank > Rank.ORDINARY or any(word in name.lower() for word in ("sess", "remember", "login"))


def hands_out_credentials(method: str, url: str) -> bool:
    """Whether the path is one such as /login, /users/ada/tokens or /api-keys/7/rotate."""
    path = _PATH.match(url)
    assert path is not None
    if not _MAY_HAND_OUT.search(path[1].lower()):
        return False
    segments = path[1].rstrip("/").split("/")[-3:]
    # An action or an id may follow the resource's name.
    if segments[1:] and _ACTION.fullmatch(segments[-1]):
        segments.pop()
    if segments[1:] and any(map(str.isdigit, segments[-1])) and not _HANDS_OUT.search(_words(segments[-1])):
        segments.pop()
    # To read /keys is mostly to list public ones.
    return bool(_HANDS_OUT.search(_words(segments[-1]))) or (segments[-1] == "keys" and method != "GET")
