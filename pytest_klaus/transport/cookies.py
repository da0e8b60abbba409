"""One flow's cookies, for every kind of step."""

import urllib.request
from email.message import Message
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any

from pytest_klaus.transport.address import Address, Origin


class _Policy(DefaultCookiePolicy):
    """Cookies know no ports, so on its own a redirect would carry one to another origin on the same host."""

    def __init__(self) -> None:
        super().__init__(strict_ns_domain=self.DomainStrictNonDomain)
        self.set_by: dict[tuple[str, str, str], Origin] = {}
        self.current: Origin | None = None
        self.is_foreign_hop = False

    def set_ok(self, cookie: Cookie, request: urllib.request.Request) -> bool:
        accepted = super().set_ok(cookie, request)
        if accepted and self.current:
            self.set_by[cookie.domain, cookie.path, cookie.name] = self.current
        return accepted

    def return_ok(self, cookie: Cookie, request: urllib.request.Request) -> bool:
        owner = self.set_by.get((cookie.domain, cookie.path, cookie.name))
        shared_on_purpose = cookie.domain_specified and owner and self.current and owner.host != self.current.host
        if self.is_foreign_hop and owner != self.current and not shared_on_purpose:
            return False
        return super().return_ok(cookie, request)

    def return_ok_secure(self, cookie: Cookie, request: urllib.request.Request) -> bool:
        """As in a browser, loopback counts as secure."""
        return not cookie.secure or bool(self.current and (self.current.secure or self.current.is_loopback))


class _SetCookies:
    def __init__(self, lines: list[str]) -> None:
        self._headers = Message()
        for line in lines:
            self._headers["Set-Cookie"] = line

    def info(self) -> Message:
        return self._headers


class Jar:
    def __init__(self) -> None:
        self._policy = _Policy()
        self._cookies = CookieJar(self._policy)

    def header(self, address: Address, *, is_foreign_hop: bool = False) -> str | None:
        request = self._request(address)
        self._policy.is_foreign_hop = is_foreign_hop
        self._cookies.add_cookie_header(request)
        return request.get_header("Cookie")

    def store(self, address: Address, set_cookies: list[str]) -> None:
        if set_cookies:
            response: Any = _SetCookies(set_cookies)
            self._cookies.extract_cookies(response, self._request(address))

    def values(self) -> dict[str, str]:
        return {cookie.name: cookie.value or "" for cookie in self._cookies}

    def _request(self, address: Address) -> urllib.request.Request:
        self._policy.current = address.origin
        return urllib.request.Request(address.origin.http_url + address.target)


def name_and_value(set_cookie: str) -> tuple[str, str]:
    name, _, value = set_cookie.partition(";")[0].partition("=")
    return name.strip(), value.strip()
