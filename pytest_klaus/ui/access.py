"""Keeps other sites, other local users and recorded text from using the UI."""

import hmac
import ipaddress
import secrets
import socket
from urllib.parse import quote, urlencode

from flask import Response, request

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AccessControl:
    def __init__(self, host: str, port: int, *, is_loopback: bool) -> None:
        self.token = secrets.token_urlsafe(24)
        self._session = secrets.token_urlsafe(24)
        # Browsers share cookies between ports, and two projects' UIs may be open at once.
        self._cookie = f"klaus-{port}"
        self._is_loopback = is_loopback
        self._names = {"localhost", host.lower(), *(() if is_loopback else (socket.gethostname().lower(),))}

    def check(self) -> Response | None:
        """Returns a refusal, or the redirect that swaps the token for a cookie. None lets the request through."""
        host = request.headers.get("Host", "")
        if not self._is_ours(host):
            return _refusal(403, "This Host is not one that klaus ui answers to.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _refusal(403, "Requests from other origins are refused.")
        if request.method != "GET" and request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
            return _refusal(403, "Requests from other sites are refused.")
        if request.method == "GET" and _same(request.args.get("token", ""), self.token):
            return self._admission()
        if not _same(request.cookies.get(self._cookie, ""), self._session):
            return _refusal(401, "Open the address that klaus ui printed, with its ?token=.")
        return None

    def secure(self, response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    def _is_ours(self, host: str) -> bool:
        """Stops DNS rebinding, in which a hostile site points its own name at this machine."""
        name = (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
        try:
            return ipaddress.ip_address(name).is_loopback or not self._is_loopback
        except ValueError:
            return name in self._names

    def _admission(self) -> Response:
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
        onward = "/" + quote(request.path.lstrip("/")) + (f"?{query}" if query else "")
        response = Response(status=303, headers={"Location": onward})
        response.set_cookie(self._cookie, self._session, httponly=True, samesite="Strict")
        return response


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), expected.encode())


def _refusal(status: int, words: str) -> Response:
    return Response(f"{words}\n", status, mimetype="text/plain")
