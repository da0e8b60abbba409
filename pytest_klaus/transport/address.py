"""URLs. Each is split once, here, so that the host guard and the connection cannot disagree about its host."""

import base64
import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from urllib3.util import parse_url

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import URL, sent_target
from pytest_klaus.model.records import header_value


class Origin(NamedTuple):
    secure: bool
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.bracketed_host}:{self.port}"

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def authority(self) -> str:
        return self.bracketed_host if self.port == (443 if self.secure else 80) else str(self)

    @property
    def http_url(self) -> str:
        return f"{'https' if self.secure else 'http'}://{self.authority}"

    def matches(self, pattern: str) -> bool:
        """`pattern` is HOST, *.DOMAIN or either with :PORT."""
        host, _, port = pattern.lower().rpartition(":")
        if not (host and port.isdigit()):
            host, port = pattern.lower(), str(self.port)
        name = self.bracketed_host.rstrip(".")
        return int(port) == self.port and (name.endswith(host[1:]) if host.startswith("*") else name == host)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost" or self.host.endswith(".localhost")


class Address(NamedTuple):
    origin: Origin
    # The path and query as sent.
    target: str
    # The URL's `user:password`, as an Authorization header.
    authorization: str | None
    # The host and port as the URL spells them, which is how masking knows them.
    label: str
    # The whole URL and its `user:password`, as typed.
    url: str
    userinfo: str
    # The Host header that the flow sets, if it does.
    host_header: str = ""

    @property
    def cookie_host(self) -> str:
        """As in curl, cookies go by the Host header."""
        return re.sub(r":\d*$", "", self.host_header).strip("[] ").lower() or self.origin.host

    def asked_as(self, headers: dict[str, str]) -> "Address":
        return self._replace(host_header=header_value(headers, "host") or "")


def split_url(url: str, scheme: str = "http") -> Address:
    parts = URL.match(url.strip())
    if parts is None or parts[1].lower() not in (scheme, scheme + "s"):
        raise StepError(f"the URL must start with {scheme}:// or {scheme}s://, but is {url}")
    userinfo, _, label = parts[2].rpartition("@")
    origin = _origin(parts[1].lower() != scheme, label)
    if origin is None:
        raise StepError(f"the URL has no valid host and port: {url}")
    target = "/" + sent_target(parts).removeprefix("/")
    authorization = None
    if userinfo:
        username, _, password = userinfo.partition(":")
        authorization = _basic(unquote_to_bytes(f"{username}:{password}".encode(errors="replace")))
    return Address(origin, target, authorization, label, parts.string, userinfo)


def split_proxy_url(url: str) -> Address:
    try:
        return split_url(url if "://" in url else f"http://{url}")
    except StepError:
        raise StepError("the proxy must be an http:// or https:// URL with a valid host") from None


@lru_cache(maxsize=256)
def _origin(secure: bool, label: str) -> Origin | None:
    try:
        parsed = parse_url(f"http://{label}")
    except ValueError:
        return None
    if not parsed.host or parsed.port == 0 or not re.fullmatch(r"[\w.-]+|\[[\w:.%]+\]", parsed.host):
        return None
    return Origin(secure, parsed.host.strip("[]"), parsed.port or (443 if secure else 80))


def basic_authorization(username: str, password: str) -> str:
    return _basic(f"{username}:{password}".encode(errors="replace"))


def _basic(credentials: bytes) -> str:
    return "Basic " + base64.b64encode(credentials).decode()
