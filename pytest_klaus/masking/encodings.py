"""The encodings in which a secret can appear in a text: percent, backslash and HTML escapes, and base64."""

import base64
import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from pytest_klaus.base import lazy

MIN_LENGTH = 4
# How many layers of escaping are peeled: JSON inside a URL inside a URL is three.
MAX_LAYERS = 3

_HEX = "[0-9a-fA-F]"
_FOLLOWING_BYTE = f"%[89abAB]{_HEX}"
_ESCAPE = lazy.pattern(
    rf"%(?:[0-7]{_HEX}|[cdCD]{_HEX}{_FOLLOWING_BYTE}|[eE]{_HEX}(?:{_FOLLOWING_BYTE}){{2}}"
    rf"|[fF][0-4](?:{_FOLLOWING_BYTE}){{3}}|[a-fA-F]{_HEX})"
    rf"|\\(?:u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|x{_HEX}{{2}}|[\"'\\/bfnrt])"
    rf"|&(?:#[0-9]{{1,7}}|#[xX]{_HEX}{{1,6}}|[A-Za-z][A-Za-z0-9]{{1,30}});"
)


@lru_cache(maxsize=8192)
def _unescape(escape: str) -> str:
    if escape[0] == "&":
        return chr(int(escape[2:-1])) if re.fullmatch(r"&#[0-9]{1,4};", escape) else html.unescape(escape)
    if escape[0] == "%":
        data = bytes.fromhex(escape.replace("%", ""))
        return data.decode("latin-1" if len(data) == 1 else "utf-8", "replace")
    if escape[1] in "x'":
        return chr(int(escape[2:], 16)) if escape[1] == "x" else "'"
    return str(json.loads(f'"{escape}"'))


def layers(text: str) -> list[str]:
    """`text`, then the same with one more layer of percent, backslash and HTML escapes undone each time."""
    found = [text]
    if "%" not in text and "\\" not in text and "&" not in text:
        return found
    while len(found) <= MAX_LAYERS and (peeled := _ESCAPE.sub(lambda match: _unescape(match[0]), text)) != text:
        found.append(text := peeled)
    return found


def offsets_before_peeling(text: str, offsets: list[int]) -> Iterator[int]:
    """Where ascending offsets into the next layer of `text` lie in `text` itself."""
    escapes = _ESCAPE.finditer(text)
    escape = next(escapes, None)
    shift = 0
    for offset in offsets:
        while escape is not None and escape.start() - shift + (size := len(_unescape(escape[0]))) <= offset:
            shift += len(escape[0]) - size
            escape = next(escapes, None)
        yield offset + shift


def comparable(text: str) -> str:
    """`text` with `+` as a space, which is how forms write one. Offsets stay as they are."""
    return text.replace("+", " ")


def plain_forms(secret: str) -> set[str]:
    """What to look for in each layer of a text."""
    utf8 = secret.encode("utf-8", "replace")
    # Whole encodings too: next to a stray `%` or `\`, peeling would eat the secret's first or last characters.
    encoded = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], html.escape(secret)}
    encoded |= {quote(utf8, safe=""), quote_plus(utf8)}
    # A header travels as Latin-1, and servers disagree about how to read it.
    misread = {data.decode(encoding, "replace") for data in _as_bytes(secret) for encoding in ("utf-8", "latin-1")}
    forms = {*layers(secret), *layers(secret.strip()), *encoded, *misread}
    if secret.isdigit():
        forms.add(secret.lstrip("0"))
    return {comparable(form) for form in forms if len(form) >= MIN_LENGTH}


def base64_forms(secret: str) -> Iterator[tuple[str, bool]]:
    """The base64 characters that the secret alone decides, at each alignment, and whether it shares the one before."""
    for data in _as_bytes(secret):
        for lead in range(3):
            encoded = base64.b64encode(bytes(lead) + data).decode()
            core = encoded[(lead * 8 + 5) // 6 : (lead + len(data)) * 8 // 6]
            if len(core) >= MIN_LENGTH:
                for spelling in {core, core.replace("+", "-").replace("/", "_")}:
                    yield comparable(spelling), lead > 0


def _as_bytes(secret: str) -> set[bytes]:
    return {
        secret.encode("utf-8", "replace"),
        secret.encode("latin-1" if max(secret) <= "\xff" else "utf-8", "replace"),
    }
