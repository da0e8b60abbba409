"""What a value says about itself: that it is a well-known kind of credential, is random, or cannot be a credential."""

import base64
import re

from pytest_klaus.base import lazy

# Each has a fixed length, and ends in a punctuation mark.
_PREFIXES = (
    "gh[pousr]_", "github_pat_", "glpat-", "gl[rd]t-", "xox[abeprs]-", "xapp-", "[sr]k_live_", "[sr]k_test_", "whsec_",
    "sk-", r"ya29\.", "GOCSPX-", "PMAK-", "npm_", "pypi-", "hf_", "shpat_", "dop_v1_", r"SG\.", r"hv[sb]\.",
)  # fmt: skip
# How the paths of links start that are sent by mail, and let in whoever has them.
_LINKS = "reset|password[-_/]?reset|magic[-_]?link|verify|confirm|activate|invite(?!s)|unsubscribe"
# The group's name says what kind of credential it matches.
SHAPE = lazy.pattern(
    r"(?<![\w-])(?:(?P<jwt>eyJ[\w-]{6,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++){0,2})"
    rf"|(?P<prefixed>(?:AIza|{'|'.join(_PREFIXES)})(?P<rest>[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)*+))"
    r"|(?P<aws>A[KS]IA[0-9A-Z]{16}\b)"
    r"|Basic (?P<basic>[A-Za-z0-9+/]{8,}+=*+)"
    r"|Bearer (?P<bearer>[\w.~+/-]{8,}+=*+)(?![\"'\w]))"
    r"|://[^/?#@:\s\"<>]*+:(?P<password>[^/?#\s\"<>]+)@"
    r"|://(?P<user>[\w-]{20,}+)@"
    rf"|/(?:{_LINKS})[\w-]{{0,16}}/(?:[\w-]{{1,15}}/){{0,2}}(?P<link>[\w-]{{16,}}+(?:[.:][\w-]{{6,}}+)*+)"
    r"|(?:/bot(?=\d++:[\w-]{30})|hooks\.slack\.com/services/)(?P<in_path>\d++:[\w-]++|[\w/]{20,}+)"
    r"|(?P<private_key>-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[^\"'<-]|-(?!----))*+"
    r"(?:-----END [A-Z ]{0,50}-----)?)"
)
_SHAPE_HINTS = (
    rf"(?<=[-_.])(?=[\w-]{{16}})(?:{'|'.join(f'(?<={prefix})' for prefix in _PREFIXES)})|(?<=eyJ)|(?<=A)(?:Iza|[KS]IA)"
    r"|(?<=B)(?:earer |asic |EGIN )|(?<=:)//(?:[^/?#@:\s]*+(?::[^/@]*+)?@|hooks\.slack)"
    rf"|(?<=/)(?:bot\d|{_LINKS})"
)


def hint_pattern(first: str = "", then: str = "(?!)") -> re.Pattern[str]:
    """Matches in every text that has a SHAPE, and after any of the characters `first` if `then` does.

    It starts with one set of uncommon characters, which the search passes over ten times as fast as SHAPE's.
    """
    return lazy.pattern(f"[-_.JAB:/{first}](?:{then}|{_SHAPE_HINTS})")


SCHEME = lazy.pattern(r"(?i)(?:basic|bearer|token|digest|api-?key|jwt|oauth|bot|ssws|key|negotiate|ntlm|dpop) +")
UUID = lazy.pattern(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_MIN_RANDOM = 16
_TOKEN = lazy.pattern(r"[A-Za-z0-9_.~+/=%:|-]++")
_TIME = r"\d{4}-?\d\d-?\d\dT[\d:.+Z-]++"
_URL_FILE_OR_TIME = lazy.pattern(rf"[a-z]{{2,9}}://.*|/?[a-z]{{5,20}}/.*|.*\.(?:[a-z]{{2,4}}|mp[34])|{_TIME}")
_CHUNK = lazy.pattern(r"[A-Za-z0-9]+")
_HEX = lazy.pattern(r"(?=.*[a-fA-F])(?=.*\d)[0-9a-fA-F]{12,}")
NAME_PIECE = lazy.pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_MAX_WORD = 20
_MAX_WORD_AMONG_OTHERS = 14
_MIN_MEAN_WORD = 3.6

_BLANKS = "*•… \t\r\n"
_CONSTANT = lazy.pattern(r"(?i:true|false|null|none|undefined|basic|bearer)|\{\{[^{}]*\}\}")
_STAND_IN = lazy.pattern(rf"[\[<][A-Za-z ]+[\]>]|include|omit|same-origin|{_TIME}")
_LINK = lazy.pattern(r"https?://\S*")
_COMPLAINTS = r"required|invalid|missing|incorrect|expired|blank"
_COMPLAINT = lazy.pattern(rf"(?i)(?<![a-z])(?:{_COMPLAINTS}|must|should|cannot|too|not|wrong|empty|least)(?![a-z])")
_ONE_WORD_COMPLAINT = lazy.pattern(rf"(?i){_COMPLAINTS}")

_MIN_DISTINCTIVE = 6
_MIN_DISTINCTIVE_NUMBER = 10
_PLAIN_WORD = lazy.pattern(r"[A-Z]?[a-z]{1,14}|[A-Z]{1,14}")


def looks_random(text: str) -> bool:
    """Whether it is one long word that no person would write: not `PROJ-12`, `not_found` or `InvalidApiKey`."""
    if len(text) < _MIN_RANDOM or not _TOKEN.fullmatch(text) or _URL_FILE_OR_TIME.fullmatch(text):
        return False
    chunks = _CHUNK.findall(text, 0, 500)
    return bool(UUID.search(text)) or 2 * sum(len(chunk) for chunk in chunks if not _is_words(chunk)) >= _MIN_RANDOM


def _is_words(chunk: str) -> bool:
    pieces = NAME_PIECE.findall(chunk)
    if _HEX.fullmatch(chunk) or max(map(len, pieces)) > (_MAX_WORD_AMONG_OTHERS if pieces[1:] else _MAX_WORD):
        return False
    return len(pieces) == 1 or (len(chunk) >= _MIN_MEAN_WORD * len(pieces) and sum(map(str.isdigit, pieces)) < 2)


def basic_credential(encoded: str) -> str | None:
    """The password in what follows `Basic`, or else the user's name, which is then a key. None if it has neither."""
    try:
        user, colon, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return None
    return (password or user) if colon else None


def is_blank(text: str) -> bool:
    """Whether it is empty, or masked already."""
    return not text.strip(_BLANKS)


def is_constant(text: str) -> bool:
    """Whether it is a word such as `true`, a scheme with nothing after it, or a template."""
    return bool(_CONSTANT.fullmatch(text))


def is_remark(text: str, *, is_item: bool) -> bool:
    """Whether a server has put it in a credential's place to say something: a complaint, `[FILTERED]`, a link.

    `is_item`: it is in a list, as complaints about a field often are.
    """
    if _LINK.fullmatch(text):
        return not any(map(looks_random, text.split("/")[3:]))
    if _STAND_IN.fullmatch(text) or _ONE_WORD_COMPLAINT.fullmatch(text):
        return True
    if " " in text and (text.endswith(".") or _COMPLAINT.search(text)):
        return True
    is_wordy = is_item and not any(map(str.isdigit, text))
    return is_wordy and (
        " " in text or not text.isascii() or (bool(_COMPLAINT.search(text)) and not looks_random(text))
    )


def is_distinctive(text: str) -> bool:
    """Whether to mask it wherever it recurs. The password `admin` is also a user's name and a part of many paths."""
    shortest = _MIN_DISTINCTIVE_NUMBER if text.isdigit() else _MIN_DISTINCTIVE
    return len(text) >= shortest and not is_plain_word(text)


def is_plain_word(text: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(text))
