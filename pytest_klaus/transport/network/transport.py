"""The transport that opens sockets: proxies, TLS and kept-alive connections.

It uses urllib3's connections without its pools, which would respell the escapes of a URL.
"""

import http.client
import os
import ssl
from collections.abc import Callable, Iterator
from functools import cached_property

from urllib3.connection import ProxyConfig
from urllib3.util import create_urllib3_context

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.address import Address, Origin, split_proxy_url
from pytest_klaus.transport.base import CHUNK_BYTES, SAFE_METHODS, Answer, Channel, ConnectionSettings, Hop
from pytest_klaus.transport.causes import NETWORK_ERRORS, explained
from pytest_klaus.transport.deadline import Deadline
from pytest_klaus.transport.network.connections import Connection, SecureConnection, WireResponse


class _Route:
    """The way to one origin, and the idle connections on it."""

    def __init__(self, origin: Origin, proxy: Address | None, tls: ssl.SSLContext | None) -> None:
        self.origin = origin
        self.proxy = proxy
        self.proxy_headers = {"Proxy-Authorization": proxy.authorization} if proxy and proxy.authorization else {}
        self.idle: list[Connection] = []
        self._tls = tls

    def peer(self, address: Address) -> str:
        return f"{address.label} (through the proxy {self.proxy.label})" if self.proxy else address.label

    def new_connection(self, deadline: Deadline, *, tunnel: bool) -> Connection:
        first = self.proxy.origin if self.proxy else self.origin
        if self._tls:
            to_proxy = ProxyConfig(self._tls, False, None, None)
            connection: Connection = SecureConnection(
                first.host, first.port, ssl_context=self._tls, proxy_config=to_proxy
            )
        else:
            connection = Connection(first.host, first.port)
        if self.proxy and tunnel:
            scheme = "https" if first.secure else "http"
            connection.set_tunnel(self.origin.bracketed_host, self.origin.port, self.proxy_headers, scheme)
        connection.deadline = deadline
        return connection

    def connection(self, deadline: Deadline, *, can_repeat: bool) -> Connection:
        while True:
            try:
                connection = self.idle.pop()
            except IndexError:
                return self.new_connection(deadline, tunnel=self.origin.secure)
            if not connection.was_dropped(deadline, can_repeat=can_repeat):
                connection.deadline = deadline
                return connection
            connection.close()


class _Answer:
    def __init__(self, response: WireResponse, connection: Connection, route: _Route, address: Address) -> None:
        self.status, self.header_lines, self.length = response.status, response.header_lines, response.length
        self._response = response
        self._connection = connection
        self._route = route
        self._address = address
        self._is_read = response.length == 0

    def chunks(self) -> Iterator[bytes]:
        response = self._response
        try:
            while response.length != 0 and (chunk := response.read1(CHUNK_BYTES)):
                yield chunk
            if response.length:
                raise http.client.IncompleteRead(b"")
        except NETWORK_ERRORS as error:
            raise explained(error, self._route.peer(self._address), had_headers=True) from None
        self._is_read = True

    def close(self) -> None:
        self._response.close()
        if self._is_read and self._response.keeps_alive:
            self._route.idle.append(self._connection)
        else:
            self._connection.close()


class Network:
    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._routes: dict[Origin, _Route] = {}

    def send(self, hop: Hop) -> Answer:
        route, target, headers = self._route(hop), hop.address.target, hop.headers
        if route.proxy and not route.origin.secure:
            target, headers = route.origin.http_url + target, headers | route.proxy_headers
        can_repeat = hop.method in SAFE_METHODS
        while True:
            connection = route.connection(hop.deadline, can_repeat=can_repeat)
            try:
                return _Answer(connection.ask(hop.method, target, headers, hop.body), connection, route, hop.address)
            except BaseException as error:
                connection.close()
                if not isinstance(error, NETWORK_ERRORS):
                    raise
                was_closed = isinstance(error, ConnectionResetError | ConnectionAbortedError)
                if not (was_closed and connection.responses and can_repeat):
                    raise explained(error, route.peer(hop.address), had_headers=False) from None

    def open_websocket(self, hop: Hop) -> Channel:
        route = self._route(hop)
        if route.proxy and route.proxy.origin.secure:
            raise StepError("a WebSocket can go through an http:// proxy, but not an https:// one")
        connection = route.new_connection(hop.deadline, tunnel=True)
        return hop.deadline.as_overhead(_channel_class)(connection, hop, route.peer(hop.address))

    def peer(self, address: Address) -> str:
        route = self._routes.get(address.origin)
        return route.peer(address) if route else address.label

    def close(self) -> None:
        for route in self._routes.values():
            while route.idle:
                route.idle.pop().close()

    def _route(self, hop: Hop) -> _Route:
        origin = hop.address.origin
        if origin not in self._routes:
            self._routes.setdefault(origin, hop.deadline.as_overhead(lambda: self._new_route(origin)))
        return self._routes[origin]

    def _new_route(self, origin: Origin) -> _Route:
        proxy = self._proxy(origin)
        return _Route(origin, proxy, self._tls if origin.secure or (proxy and proxy.origin.secure) else None)

    def _proxy(self, origin: Origin) -> Address | None:
        url = self._settings.proxy
        if url is None and not origin.is_loopback:
            from requests.utils import get_environ_proxies, select_proxy

            url = select_proxy(origin.http_url, get_environ_proxies(origin.http_url))
        return split_proxy_url(url) if url else None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """One for all connections: loading the authorities takes 20 ms."""
        from requests.utils import DEFAULT_CA_BUNDLE_PATH

        settings = self._settings
        context = create_urllib3_context(cert_reqs=ssl.CERT_NONE if settings.insecure else ssl.CERT_REQUIRED)
        from_environment = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        loading = ca = settings.ca or from_environment or DEFAULT_CA_BUNDLE_PATH
        try:
            if not settings.insecure:
                context.load_verify_locations(*((None, ca) if os.path.isdir(ca) else (ca,)))
            if settings.cert:
                loading = " with ".join(filter(None, (settings.cert, settings.key)))
                # Given no password, OpenSSL would prompt for one.
                context.load_cert_chain(settings.cert, settings.key, password="")
        except OSError as error:
            reason = "not unencrypted PEM, or no pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise StepError(f"cannot load the TLS file {loading}: {reason}") from None
        return context


def _channel_class() -> Callable[[Connection, Hop, str], Channel]:
    """Only a flow with a WebSocket step pays for importing its library."""
    from pytest_klaus.transport.network.frames import SocketChannel

    return SocketChannel
