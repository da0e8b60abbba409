"""One flow's cookie jar (RFC 6265), shared by every kind of step.

http.cookiejar follows older rules: it drops `Domain=localhost`, applies a response's deletions before its other
cookies, and strips the last byte of some UTF-8 values. Names and values here are raw bytes decoded as Latin-1.
"""

import calendar
import math
import re
import time
from collections.abc import Iterable, Sequence
from email.utils import parsedate
from typing import NamedTuple

from pytest_klaus.transport.address import Address, Origin

_BLANKS = " \t"
_CONTROL = r"[\0-\x08\n-\x1f\x7f]"
_SECONDS = r"-?[0-9]+"
_IP_ADDRESS = r"[0-9.]+|.*:.*"


class Cookie(NamedTuple):
    name: str
    value: str
    domain: str
    includes_subdomains: bool
    path: str
    is_secure: bool
    expires: float
    set_by: Origin

    def applies_to(self, address: Address, *, is_foreign_hop: bool) -> bool:
        """As in a browser, loopback counts as secure."""
        host = address.cookie_host
        origin, path = address.origin, address.target.partition("?")[0]
        # Cookies ignore ports, so without this a redirect would carry one to another origin on the same host.
        if (
            is_foreign_hop
            and origin != self.set_by
            and not (self.includes_subdomains and origin.host != self.set_by.host)
        ):
            return False
        return (
            (host == self.domain or (self.includes_subdomains and _is_below(host, self.domain)))
            and (path == self.path or path.startswith(self.path.removesuffix("/") + "/"))
            and (not self.is_secure or origin.secure or origin.is_loopback)
        )


class Jar:
    def __init__(self) -> None:
        self._cookies: dict[tuple[str, str, str], Cookie] = {}

    def store(self, address: Address, set_cookies: Iterable[str]) -> list[Cookie]:
        """Returns the cookies that it accepted, deletions included."""
        accepted = [cookie for line in set_cookies if (cookie := _parse(line, address))]
        for cookie in accepted:
            self._cookies[key := (cookie.domain, cookie.path, cookie.name)] = cookie
            if cookie.expires <= time.time():
                del self._cookies[key]
        return accepted

    def header(self, address: Address, own: str | None, newer: Sequence[Cookie], *, is_foreign_hop: bool) -> str:
        """The Cookie header for one request.

        A cookie in the step's `own` header overrides the jar's cookie of that name, and an empty header overrides the
        whole jar. The `newer` cookies, which this step's redirects have set or deleted, override both.
        """
        if not (self._cookies or newer):
            return own or ""
        applying = [cookie for cookie in self._live() if cookie.applies_to(address, is_foreign_hop=is_foreign_hop)]
        if own == "":
            applying = [cookie for cookie in applying if cookie in newer]
        replaced = {cookie.name for cookie in newer if cookie.applies_to(address, is_foreign_hop=is_foreign_hop)}
        if not (applying or replaced):
            return own or ""
        written = filter(None, (pair.strip(_BLANKS) for pair in (own or "").split(";")))
        pairs = [pair for pair in written if name_and_value(pair)[0] not in replaced]
        taken = {name_and_value(pair)[0] for pair in pairs}
        applying.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join(pairs + [f"{cookie.name}={cookie.value}" for cookie in applying if cookie.name not in taken])

    def values(self) -> dict[str, str]:
        return {cookie.name: cookie.value for cookie in self._live()}

    def _live(self) -> list[Cookie]:
        now = time.time()
        return [cookie for cookie in list(self._cookies.values()) if cookie.expires > now]


def name_and_value(set_cookie: str) -> tuple[str, str]:
    name, _, value = set_cookie.partition(";")[0].partition("=")
    return name.strip(_BLANKS), value.strip(_BLANKS)


def _parse(line: str, address: Address) -> Cookie | None:
    """None for a Set-Cookie line that must be ignored. If an attribute is repeated, its last valid value wins."""
    pair, *attributes = line.split(";")
    name, value = name_and_value(pair)
    if not name or "=" not in pair or re.search(_CONTROL, pair):
        return None
    domain, path, is_secure, by_date, by_age = "", "", False, math.inf, None
    for key, text in map(name_and_value, attributes):
        match key.lower():
            case "domain" if text:
                domain = text.lower().removeprefix(".")
            case "path":
                path = text
            case "secure":
                is_secure = True
            case "expires" if (date := _date(text)) is not None:
                by_date = date
            case "max-age" if re.fullmatch(_SECONDS, text):
                by_age = time.time() + float(text) if float(text) > 0 else -math.inf
    host = address.cookie_host
    # Without the public suffix list, Domain=com can be refused but Domain=co.uk cannot.
    if domain not in ("", host) and not (_is_below(host, domain) and ("." in domain or domain == "localhost")):
        return None
    if not path.startswith("/"):
        path = address.target.partition("?")[0].rpartition("/")[0] or "/"
    expires = by_date if by_age is None else by_age
    return Cookie(name, value, domain or host, bool(domain), path, is_secure, expires, address.origin)


def _is_below(host: str, domain: str) -> bool:
    return host.endswith(f".{domain}") and not re.fullmatch(_IP_ADDRESS, host)


def _date(text: str) -> float | None:
    try:
        parts = parsedate(text.strip('"'))
        return calendar.timegm(parts) if parts else None
    except (ValueError, OverflowError, IndexError):
        return None
