"""An HTTP exchange over any transport: its redirects and challenges, and its body decoded within the size limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import quote, urljoin

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import HEADERS_FOR_ANY_ORIGIN, as_sent
from pytest_klaus.base.values import counted
from pytest_klaus.model.exchange import Response
from pytest_klaus.transport import decoding
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.base import Answer, Hop, Request
from pytest_klaus.transport.causes import timed_out, too_large
from pytest_klaus.transport.client import Client
from pytest_klaus.transport.cookies import Cookie
from pytest_klaus.transport.deadline import Deadline, Expired, Stop
from pytest_klaus.transport.headers import readable, take_head, wire_headers

_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip, deflate"}
_REDIRECTS = frozenset({301, 302, 303, 307, 308})


def fetch(client: Client, request: Request, response: Response, stop: Stop) -> None:
    """Carries out `request`, filling in `response`. Raises StepError."""
    with opened(client, request, response, Deadline(request.timeout_ms, stop)) as chunks:
        response.content = b"".join(chunks)


@contextmanager
def opened(client: Client, request: Request, response: Response, deadline: Deadline) -> Iterator[Iterator[bytes]]:
    """Follows redirects as far as the final headers, and gives the decoded body in chunks."""
    url, method, body, headers = request.url, request.method, request.body, request.headers
    address = split_url(url)
    home = address.origin
    newer: list[Cookie] = []
    answer = None
    # The Authorization headers sent so far in answer to this hop's 401s.
    proofs: list[str] = []
    try:
        while True:
            transport, address = client.transport(address), address.asked_as(headers) if request.jar else address
            given = headers | {"Authorization": proofs[-1]} if proofs else headers
            sent = wire_headers(
                _DEFAULT_HEADERS, given, address, request.jar, newer, is_foreign_hop=address.origin != home
            )
            answer = transport.send(Hop(method, address, sent, body, deadline, response.tracebacks))
            response.method, response.url, response.route = method, address.url, getattr(answer, "route", None)
            newer += take_head(response, answer.status, answer.header_lines, address, request.jar)
            if answer.status == 401 and request.answer_challenge and address.origin == home:
                lines = response.header_values.get("www-authenticate", [])
                if proof := request.answer_challenge(lines, method, address.target, body, len(proofs)):
                    challenge, answer = answer, None
                    challenge.close()
                    proofs.append(proof)
                    response.forget_head()
                    continue
            if request.max_redirects is None or answer.status not in _REDIRECTS or "location" not in response.headers:
                break
            redirect, answer = answer, None
            redirect.close()
            proofs.clear()
            if len(response.redirects) >= request.max_redirects:
                raise StepError(f"gave up after {counted(request.max_redirects, 'redirect')} (http.maxRedirects)")
            url = _redirect_target(url, ", ".join(response.header_values["location"]))
            address = split_url(url)
            # No other field keeps a redirect's fragment, in which a login may deliver its result.
            response.redirects.append(as_sent(url) + "".join(url.partition("#")[1:]))
            response.earlier.append(replace(response, earlier=[]))
            becomes_get = response.status == 303 or (
                response.status < 303 and (method == "POST" or request.redirects_as_get)
            )
            if becomes_get and method != "HEAD":
                method, body = "GET", None
                headers = {name: value for name, value in headers.items() if not name.lower().startswith("content-")}
            if address.origin != home:
                headers = {name: value for name, value in headers.items() if _may_leave_home(name, value)}
        yield _body(answer, response, request.max_bytes, deadline)
    except Expired:
        raise timed_out(deadline, transport.peer(address), had_headers=answer is not None) from None
    except decoding.Undecodable as error:
        raise StepError(f"the response from {transport.peer(address)} {error}") from None
    finally:
        if answer is not None:
            answer.close()
        response.overhead_seconds = deadline.overhead_seconds


def _may_leave_home(name: str, value: str) -> bool:
    """Whether a header follows a redirect to another origin. An empty Cookie does, since it turns the jar off."""
    return name.lower() in HEADERS_FOR_ANY_ORIGIN or (name.lower() == "cookie" and not value.strip())


def _redirect_target(url: str, location: str) -> str:
    # The header's bytes are what the server means, in whatever encoding.
    spelled = "".join(quote(character, encoding="latin-1") if character > "~" else character for character in location)
    try:
        return urljoin(url, spelled)
    except ValueError:
        raise StepError(f"the redirect's Location is no URL: {readable(location)}") from None


def _body(answer: Answer, response: Response, max_bytes: int, deadline: Deadline) -> Iterator[bytes]:
    if "content-encoding" in response.headers:
        encodings = decoding.encodings(response.headers["content-encoding"])
        response.undecoded = deadline.as_overhead(lambda: decoding.missing_library(encodings))
        if encodings and not response.undecoded:
            return _limited(_in_time(decoding.decoded(answer.chunks(), encodings), deadline), max_bytes)
    return _limited(answer.chunks(), max_bytes, answer.length or 0)


def _limited(chunks: Iterator[bytes], max_bytes: int, announced: int = 0) -> Iterator[bytes]:
    if announced > max_bytes:
        raise too_large(max_bytes)
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > max_bytes:
            raise too_large(max_bytes)
        yield chunk


def _in_time(chunks: Iterator[bytes], deadline: Deadline) -> Iterator[bytes]:
    """Checks the deadline between chunks, since decoding can take long without a wait on the socket."""
    for chunk in chunks:
        deadline.remaining()
        if chunk:
            yield chunk
