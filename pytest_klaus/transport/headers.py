"""Request headers on their way to the wire, and response headers on their way back."""

from collections.abc import Sequence

from pytest_klaus.base import lazy
from pytest_klaus.base.errors import StepError
from pytest_klaus.model.exchange import Exchange, Response
from pytest_klaus.transport.address import Address
from pytest_klaus.transport.base import HeaderLines
from pytest_klaus.transport.cookies import Cookie, Jar

USER_AGENT = "pytest-klaus"

_BLANKS = " \t\r\n"
_UNSENDABLE = lazy.pattern(r"[^\t\x20-\x7e\x80-\xff]")
_LISTED = lazy.pattern(r"""(?:"(?:[^"\\]|\\.)*"?|<[^>]*>?|[^,])+""")


class Repeated(str):
    """The value of a header that is sent on several lines. As text it has them joined, which means the same."""

    lines: list[str]

    def __new__(cls, lines: list[str]) -> "Repeated":
        lines = [line.strip(_BLANKS) for line in lines]
        value = super().__new__(cls, ", ".join(lines))
        value.lines = lines
        return value


def as_lines(headers: dict[str, str]) -> HeaderLines:
    """For a transport that can repeat a header."""
    return [(name, line) for name, value in headers.items() for line in getattr(value, "lines", [value])]


def wire_headers(
    defaults: dict[str, str],
    given: dict[str, str],
    address: Address,
    jar: Jar | None,
    newer: Sequence[Cookie] = (),
    *,
    is_foreign_hop: bool = False,
) -> dict[str, str]:
    """The headers to send. What the flow gave beats the defaults and the URL's credentials."""
    headers = defaults | {"User-Agent": USER_AGENT}
    if address.authorization:
        headers["Authorization"] = address.authorization
    by_name = {name.lower(): (name, _stripped(value)) for name, value in (*headers.items(), *given.items())}
    by_name.pop("content-length", None)
    name, cookies = by_name.pop("cookie", ("Cookie", None))
    if cookies := jar.header(address, cookies, newer, is_foreign_hop=is_foreign_hop) if jar else cookies:
        by_name["cookie"] = name, cookies
    return {name: _sendable(name, value) for name, value in by_name.values()}


def _stripped(value: str) -> str:
    return value if isinstance(value, Repeated) else value.strip(_BLANKS)


def _sendable(name: str, value: str) -> str:
    if odd := _UNSENDABLE.search(value):
        fault = "a character outside Latin-1" if odd[0] > "\xff" else "a line break or another control character"
        raise StepError(f'the header "{name}" cannot be sent: its value holds {fault}')
    return value


def take_head(response: Response, status: int, lines: HeaderLines, address: Address, jar: Jar | None) -> list[Cookie]:
    """As `set_head`. Returns the cookies that the jar took."""
    set_head(response, status, lines)
    set_cookies = response.header_values.get("set-cookie")
    return jar.store(address, set_cookies) if jar and set_cookies else []


def set_head(response: Response, status: int, lines: HeaderLines) -> None:
    """Makes a hop's status and header lines those of `response`."""
    values: dict[str, list[str]] = {}
    for name, value in lines:
        values.setdefault(name.lower(), []).append(value.strip(" \t"))
    response.status = status
    response.header_values = values
    response.headers = {name: ", ".join(map(readable, repeats)) for name, repeats in values.items()}
    response.set_cookies += values.get("set-cookie", ())


def cookie_pairs(exchange: Exchange) -> list[str]:
    """Each cookie that was sent or received, as `name=value`, even if no header of the record shows it."""
    received = (line.partition(";")[0] for line in exchange.response.set_cookies)
    return [*map(readable, (*received, *(f"{name}={value}" for name, value in exchange.cookies.items())))]


def listed_values(name: str, lines: list[str]) -> list[str]:
    """Repeating a header and joining its values with commas mean the same, except for Set-Cookie."""
    values = (
        lines if name == "set-cookie" else [value.strip(_BLANKS) for line in lines for value in _LISTED.findall(line)]
    )
    return list(filter(None, values))


def readable(wire_text: str) -> str:
    """HTTP gives a header's bytes no encoding. Latin-1 text is hardly ever valid UTF-8, so that is tried first."""
    if wire_text.isascii():
        return wire_text
    try:
        return wire_text.encode("latin-1").decode()
    except UnicodeError:
        return wire_text
