"""Request headers on their way to the wire, and response headers on their way back."""

import re
from collections.abc import Iterable

from pytest_klaus.errors import StepError
from pytest_klaus.transport.address import Address
from pytest_klaus.transport.cookies import Jar
from pytest_klaus.transport.messages import Response

USER_AGENT = "pytest-klaus"

_UNSENDABLE = re.compile(r"[^\t\x20-\x7e\x80-\xff]")


def wire_headers(
    defaults: dict[str, str], given: dict[str, str], address: Address, jar: Jar | None, *, is_foreign_hop: bool = False
) -> dict[str, str]:
    """The headers to send. What the flow gave beats the defaults, the URL's credentials and the jar."""
    headers = defaults | {"User-Agent": USER_AGENT}
    if address.authorization:
        headers["Authorization"] = address.authorization
    by_name = {name.lower(): (name, value) for name, value in (*headers.items(), *given.items())}
    if jar and (from_jar := jar.header(address, is_foreign_hop=is_foreign_hop)):
        own = by_name["cookie"][1].split(";") if "cookie" in by_name else []
        own_names = {pair.partition("=")[0].strip() for pair in own}
        kept = [pair for pair in from_jar.split(";") if pair.partition("=")[0].strip() not in own_names]
        by_name["cookie"] = ("Cookie", "; ".join(pair.strip() for pair in own + kept))
    by_name.pop("content-length", None)
    return {name: _sendable(name, value.strip(" \t\r\n")) for name, value in by_name.values()}


def _sendable(name: str, value: str) -> str:
    if odd := _UNSENDABLE.search(value):
        fault = "a character outside Latin-1" if odd[0] > "\xff" else "a line break or another control character"
        raise StepError(f'the header "{name}" cannot be sent: its value holds {fault}')
    return value


def take_head(
    response: Response, status: int, lines: Iterable[tuple[str, str]], address: Address, jar: Jar | None
) -> None:
    """Makes a hop's status and header lines those of `response`, and gives its cookies to the jar."""
    values: dict[str, list[str]] = {}
    for name, value in lines:
        values.setdefault(name.lower(), []).append(value.strip(" \t"))
    response.status = status
    response.headers = {name: ", ".join(repeats) for name, repeats in values.items()}
    response.set_cookies += values.get("set-cookie", ())
    if jar:
        jar.store(address, values.get("set-cookie", []))
