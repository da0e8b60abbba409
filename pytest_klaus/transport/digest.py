"""HTTP Digest authentication (RFC 7616).

The one in requests needs its sessions, and lacks SHA-512-256, SHA-256-sess, auth-int, userhash and non-ASCII names.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.headers import listed_values

# SHA-512 is in no standard, but servers offer it.
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256", "SHA-512": "sha512"}
_ITEM = re.compile(r"(?:(?P<scheme>[^\s=]++)(?:\s++(?!=)|$))?(?:(?P<key>[^\s=]++)\s*+=\s*+(?P<value>.*))?")

Challenge = dict[str, str]


class Digest:
    """The credentials of one step. Like header values, its strings are raw bytes decoded as Latin-1."""

    def __init__(self, username: str, password: str, on_answer: Callable[[str], None]) -> None:
        """`on_answer` gets each response hash so that it can be masked: a weak password could be guessed from it."""
        self._username, self._password = (
            text.encode("utf-8", "replace").decode("latin-1") for text in (username, password)
        )
        self._on_answer = on_answer

    def answer(self, lines: list[str], method: str, target: str, body: bytes | None, tries: int) -> str | None:
        """The Authorization header for the WWW-Authenticate `lines` of a 401, after `tries` earlier answers.

        None if there is no point in asking again: Digest is not offered, or the credentials were refused.
        """
        offered = list(_challenges(lines))
        if tries:
            offered = [challenge for challenge in offered if tries == 1 and _is_true(challenge, "stale")]
        if not offered:
            return None
        if (challenge := next(filter(_is_supported, offered), None)) is None:
            asked = ", ".join(f"{key}={offered[0].get(key, '(none)')}" for key in ("algorithm", "qop", "nonce"))
            known = f"a nonce, one of {', '.join(_HASHES)}, and auth or auth-int"
            raise StepError(f"the server's Digest challenge has {asked}, but answering it takes {known}")
        return self.header(challenge, method, target, body or b"", os.urandom(16).hex())

    def header(self, challenge: Challenge, method: str, target: str, body: bytes, client_nonce: str) -> str:
        def hashed(*parts: str) -> str:
            return hashlib.new(_HASHES[_algorithm(challenge)], ":".join(parts).encode("latin-1")).hexdigest()

        realm, nonce, qop = challenge.get("realm", ""), challenge["nonce"], _qop(challenge)
        is_session = challenge.get("algorithm", "").lower().endswith("-sess")
        key = hashed(self._username, realm, self._password)
        key = hashed(key, nonce, client_nonce) if is_session else key
        request = hashed(method, target, *([hashed(body.decode("latin-1"))] if qop == "auth-int" else []))
        count = "00000001"
        response = hashed(key, nonce, *([count, client_nonce, qop] if qop else []), request)
        self._on_answer(response)
        if _is_true(challenge, "userhash"):
            fields = {"username": _quoted(hashed(self._username, realm)), "userhash": "true"}
        elif self._username.isascii() and self._username.isprintable():
            fields = {"username": _quoted(self._username)}
        else:
            fields = {"username*": "UTF-8''" + quote(self._username, safe="", encoding="latin-1")}
        fields |= {"realm": _quoted(realm), "nonce": _quoted(nonce), "uri": _quoted(target)}
        fields |= {"algorithm": challenge["algorithm"]} if "algorithm" in challenge else {}
        fields |= {"qop": qop, "nc": count} if qop else {}
        fields |= {"cnonce": _quoted(client_nonce)} if qop or is_session else {}
        fields |= {"opaque": _quoted(challenge["opaque"])} if "opaque" in challenge else {}
        return "Digest " + ", ".join(
            f"{key}={value}" for key, value in (fields | {"response": _quoted(response)}).items()
        )


def _challenges(lines: list[str]) -> Iterator[Challenge]:
    """The Digest challenges, in the server's order of preference. One line may hold several, of any scheme."""
    schemes: list[tuple[str, Challenge]] = []
    for item in filter(None, map(_ITEM.fullmatch, listed_values("www-authenticate", lines))):
        if item["scheme"]:
            schemes.append((item["scheme"].lower(), {}))
        if item["key"] and schemes:
            value = item["value"]
            schemes[-1][1][item["key"].lower()] = re.sub(r"\\(.)", r"\1", value[1:-1]) if value[:1] == '"' else value
    return (challenge for scheme, challenge in schemes if scheme == "digest")


def _algorithm(challenge: Challenge) -> str:
    return challenge.get("algorithm", "MD5").upper().removesuffix("-SESS")


def _qop(challenge: Challenge) -> str:
    """The quality of protection to use. Empty for a server from before RFC 2617, which offers none."""
    offered = challenge.get("qop", "").lower().replace(",", " ").split()
    return next((name for name in ("auth", "auth-int") if name in offered), "")


def _is_supported(challenge: Challenge) -> bool:
    knows_qop = bool(_qop(challenge)) or not challenge.get("qop")
    return "nonce" in challenge and _algorithm(challenge) in _HASHES and knows_qop


def _is_true(challenge: Challenge, key: str) -> bool:
    return challenge.get(key, "").lower() == "true"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
