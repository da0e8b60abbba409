"""Puts what network libraries raise into words. Their own texts quote URLs and headers, so they are not used."""

import http.client
import socket
import ssl
from collections.abc import Iterator

import urllib3

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.deadline import Deadline, Expired
from pytest_klaus.transport.head import MAX_HEAD_BYTES, HeadTooLarge

NETWORK_ERRORS = (OSError, http.client.HTTPException, urllib3.exceptions.HTTPError, UnicodeError)


def _chain(error: BaseException) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    current: BaseException | None = error
    while current is not None and current not in seen:
        seen.append(current)
        yield current
        wrapped = (argument for argument in current.args if isinstance(argument, BaseException))
        current = current.__cause__ or next(wrapped, None)


def too_large(max_bytes: int) -> StepError:
    return StepError(f"the response is larger than the limit of {max_bytes:,} bytes (http.maxResponseBytes)")


def timed_out(deadline: Deadline, peer: str, *, had_headers: bool) -> StepError:
    awaited = "the rest of the response" if had_headers else "a response"
    return StepError(f"timed out after {deadline.limit_ms} ms waiting for {awaited} from {peer}")


def explained(error: BaseException, peer: str, *, had_headers: bool) -> StepError | Expired:
    """What a transport raises in place of one of NETWORK_ERRORS."""
    for cause in reversed(list(_chain(error))):
        # With a number, it is the system that gave up, before our deadline.
        if isinstance(cause, TimeoutError) and cause.errno is None:
            return Expired()
        if words := _words(cause, peer, had_headers):
            return StepError(words)
    return StepError(f"the exchange with {peer} failed ({type(error).__name__})")


def _words(cause: BaseException, peer: str, had_headers: bool) -> str | None:
    if isinstance(cause, ConnectionRefusedError):
        return f"connection refused by {peer}"
    if isinstance(cause, socket.gaierror | urllib3.exceptions.LocationValueError):
        return f"cannot resolve the host name of {peer}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        reason = "it is for another host" if "mismatch" in cause.verify_message else cause.verify_message
        return f"the TLS certificate of {peer} is not trusted: {reason} (see http.tls in klaus.config.yaml)"
    if isinstance(cause, ConnectionError | ssl.SSLEOFError | http.client.IncompleteRead):
        moment = "before the response was complete" if had_headers else "without a response"
        return f"the connection was closed by {peer} {moment}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS with {peer} failed: {str(getattr(cause, 'reason', '')).replace('_', ' ').lower()}"
    if isinstance(cause, HeadTooLarge):
        return f"the headers of the response from {peer} pass the limit of {MAX_HEAD_BYTES:,} bytes"
    if isinstance(cause, urllib3.exceptions.InvalidHeader):
        return f"the response from {peer} has conflicting Content-Length headers"
    if isinstance(cause, http.client.HTTPException):
        return f"the response from {peer} is not valid HTTP ({type(cause).__name__})"
    if isinstance(cause, OSError) and str(cause).startswith("Tunnel connection failed"):
        return f"the proxy refused a tunnel to {peer}: status {str(cause).split()[3]}"
    if isinstance(cause, OSError) and cause.strerror:
        return f"cannot reach {peer}: {cause.strerror.lower()}"
    return None
