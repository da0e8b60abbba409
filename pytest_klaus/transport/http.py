"""HTTP on requests' adapter. A Session would follow redirects, replay cookies and read .netrc unasked."""

import http.client
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import quote, urljoin

import requests
import urllib3

from pytest_klaus.errors import StepError
from pytest_klaus.transport.address import Address, split_url
from pytest_klaus.transport.causes import NETWORK_ERRORS, chain, too_large, worded
from pytest_klaus.transport.connections import Exchange, exchanging
from pytest_klaus.transport.deadline import Deadline, Stop
from pytest_klaus.transport.headers import take_head, wire_headers
from pytest_klaus.transport.messages import Request, Response
from pytest_klaus.transport.network import Network
from pytest_klaus.values import counted

SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip, deflate"}
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_FOR_ANY_ORIGIN = frozenset({"accept", "accept-encoding", "accept-language", "content-type", "user-agent"})
_CHUNK_BYTES = 2**16


def fetch(network: Network, request: Request, response: Response, stop: Stop) -> None:
    """Carries out `request`, filling in `response`. Raises StepError."""
    with opened(network, request, response, Deadline(request.timeout_ms, stop)) as chunks:
        response.content = b"".join(chunks)


@contextmanager
def opened(network: Network, request: Request, response: Response, deadline: Deadline) -> Iterator[Iterator[bytes]]:
    """Follows redirects as far as the final headers, and gives the decoded body in chunks."""
    url, method, body, headers = request.url, request.method, request.body, request.headers
    address = split_url(url)
    home = address.origin
    raw = None
    try:
        while True:
            sent = wire_headers(_DEFAULT_HEADERS, headers, address, request.jar, is_foreign_hop=address.origin != home)
            raw = _send(network, address, method, sent, body, deadline)
            take_head(response, raw.status, raw.headers.items(), address, request.jar)
            if request.max_redirects is None or raw.status not in _REDIRECTS or "location" not in response.headers:
                break
            _release(raw)
            raw = None
            if len(response.redirects) >= request.max_redirects:
                raise StepError(f"gave up after {counted(request.max_redirects, 'redirect')} (http.maxRedirects)")
            url = _redirect_target(url, response.headers["location"])
            address = split_url(url)
            response.redirects.append(url)
            if method != "HEAD" and (response.status == 303 or (response.status < 303 and method == "POST")):
                method, body = "GET", None
                headers = {name: value for name, value in headers.items() if not name.lower().startswith("content-")}
            if address.origin != home:
                headers = {name: value for name, value in headers.items() if name.lower() in _FOR_ANY_ORIGIN}
        yield _chunks(raw, request.max_bytes, deadline)
    except NETWORK_ERRORS as error:
        raise worded(error, network.peer(address), deadline, had_headers=raw is not None) from None
    finally:
        response.overhead_seconds = deadline.overhead_seconds
        if raw is not None:
            _release(raw)


def _redirect_target(url: str, location: str) -> str:
    # http.client has read the header as Latin-1; its bytes are what the server means.
    spelled = "".join(quote(character, encoding="latin-1") if character > "~" else character for character in location)
    try:
        return urljoin(url, spelled)
    except ValueError:
        raise StepError(f"the redirect's Location is no URL: {location}") from None


def _send(
    network: Network, address: Address, method: str, headers: dict[str, str], body: bytes | None, deadline: Deadline
) -> urllib3.HTTPResponse:
    prepared: Any = requests.PreparedRequest()
    prepared.method, prepared.url, prepared.body = method, address.target, body
    prepared.headers = {name: value for name, value in headers.items() if name.lower() != "content-length"}
    if body is not None and not any(name.lower() == "transfer-encoding" for name in headers):
        prepared.headers["Content-Length"] = str(len(body))
    route = deadline.as_overhead(lambda: network.route(address))
    while True:
        exchange = Exchange(deadline, can_repeat=method in SAFE_METHODS)
        try:
            with exchanging(exchange):
                return cast(urllib3.HTTPResponse, route.send(prepared, stream=True))
        except requests.ConnectionError as error:
            was_closed = any(isinstance(cause, ConnectionResetError | ConnectionAbortedError) for cause in chain(error))
            if not (was_closed and exchange.reused_connection and exchange.can_repeat):
                raise


def _chunks(raw: urllib3.HTTPResponse, max_bytes: int, deadline: Deadline) -> Iterator[bytes]:
    is_encoded = "content-encoding" in raw.headers
    if not is_encoded and (raw.length_remaining or 0) > max_bytes:
        raise too_large(max_bytes)
    size = 0
    while chunk := raw.read1(_CHUNK_BYTES, decode_content=True):
        size += len(chunk)
        if size > max_bytes:
            raise too_large(max_bytes)
        yield chunk
        if not raw.isclosed():
            deadline.remaining()
        elif not is_encoded:
            break
    if raw.length_remaining:
        raise http.client.IncompleteRead(b"")


def _release(raw: urllib3.HTTPResponse) -> None:
    """A connection whose body was read to its end is back in the pool by now; any other is closed."""
    raw.close()
    raw.release_conn()
