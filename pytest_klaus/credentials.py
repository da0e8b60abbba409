"""What a credential looks like when nobody has declared it a secret: for the audit, and for files that are shared."""

import re
from functools import lru_cache

from pytest_klaus.records import MASK

JWT = re.compile(r"(?<![\w-])eyJ[\w-]{6,}\.[\w-]{2,}\.[\w-]*")
_CREDENTIAL_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|pwd|secret|token|jwt|authorization|cookie|credentials?|session[-_]?id"
    r"|(?:api|access|secret|private)[-_]?key)$",
    re.IGNORECASE,
)
_CURSOR_NAME = re.compile(r"page|next|continuation|cursor", re.IGNORECASE)
PAIR = re.compile(r"(?:^|[?&#\s])([\w.-]{1,64})=([^&#\s]+)")
USERINFO = re.compile(r"://[^/?#@:\s]*:([^/?#@\s]+)@")
_SCHEME = re.compile(r"^(?:basic|bearer|token|digest)\b", re.IGNORECASE)
COOKIE_VALUE = re.compile(r"(?:^|[;,] *)(?!(?i:path|domain|expires|max-age|samesite|priority)=)[^=;, ]+=([^;,]*)")
# A member of JSON that does not parse, such as the start of a body that was cut.
MEMBER = re.compile(r'"([\w.-]{1,64})"\s*:\s*(?:"([^"]*)|(-?\d+))')


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name[-40:])) and not _CURSOR_NAME.search(name)


def is_clear(value: str) -> bool:
    return any(map(str.isalnum, _SCHEME.sub("", value).replace(MASK, "")))
