"""The rules that every connection follows, whatever the step: host guard, proxy and TLS."""

import os
import socket
import ssl
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from pytest_klaus.errors import StepError
from pytest_klaus.transport.address import Address, Origin, split_url
from pytest_klaus.transport.connections import POOL_CLASSES, Connection, Exchange, exchanging
from pytest_klaus.transport.deadline import Deadline

_IDLE_CONNECTIONS = 256


@dataclass(frozen=True, repr=False)
class NetworkSettings:
    proxy: str | None = None
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    insecure: bool = False
    allowed_hosts: tuple[str, ...] | None = None


class _Route(HTTPAdapter):
    """The way to one origin. Settles once what requests would work out again for each request."""

    def __init__(self, origin: Origin, proxy: Address | None, tls: ssl.SSLContext | None) -> None:
        super().__init__(pool_maxsize=_IDLE_CONNECTIONS)
        self.proxy = proxy
        self._prefix = origin.http_url if proxy and not origin.secure else ""
        manager = self.poolmanager
        if proxy:
            manager = self.proxy_manager_for(
                proxy.origin.http_url, proxy_ssl_context=tls if proxy.origin.secure else None
            )
        manager.pool_classes_by_scheme = POOL_CLASSES
        options = {"ssl_context": tls, "cert_reqs": tls.verify_mode} if tls and origin.secure else {}
        scheme = "https" if origin.secure else "http"
        self._pool = manager.connection_from_host(origin.bracketed_host, origin.port, scheme, options)

    def proxy_headers(self, proxy: str = "") -> dict[str, str]:
        return {"Proxy-Authorization": self.proxy.authorization} if self.proxy and self.proxy.authorization else {}

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        return self._pool

    def cert_verify(self, *arguments: Any) -> None:
        """The shared context verifies. The inherited method would reload the CA bundle for each connection."""

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        return f"{self._prefix}{request.url}"

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> Any:
        return resp

    def close(self) -> None:
        self._pool.close()


class Network:
    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._routes: dict[Origin, _Route] = {}

    def route(self, address: Address) -> _Route:
        """Raises StepError for a host that the guard does not allow."""
        origin = address.origin
        if origin not in self._routes:
            allowed = self._settings.allowed_hosts
            if allowed is not None and not any(_allows(pattern, origin) for pattern in allowed):
                raise StepError(f"{address.label} is not in guard.allowedHosts of klaus.config.yaml; nothing was sent")
            proxy = self._proxy(origin)
            needs_tls = origin.secure or (proxy and proxy.origin.secure)
            self._routes.setdefault(origin, _Route(origin, proxy, self._tls if needs_tls else None))
        return self._routes[origin]

    def peer(self, address: Address) -> str:
        """Names the other end in a message."""
        proxy = self.route(address).proxy
        return f"{address.label} (through the proxy {proxy.label})" if proxy else address.label

    def open_socket(self, address: Address, deadline: Deadline) -> socket.socket:
        route, origin = self.route(address), address.origin
        if route.proxy and route.proxy.origin.secure:
            raise StepError("a WebSocket can go through an http:// proxy, but not an https:// one")
        first_hop = route.proxy.origin if route.proxy else origin
        connection = Connection(first_hop.host, first_hop.port)
        if route.proxy:
            connection.set_tunnel(origin.bracketed_host, origin.port, route.proxy_headers())
        try:
            with exchanging(Exchange(deadline)):
                connection.connect()
            sock: socket.socket = connection.sock
            return self._tls.wrap_socket(sock, server_hostname=origin.host) if origin.secure else sock
        except BaseException:
            connection.close()
            raise

    def close(self) -> None:
        for route in self._routes.values():
            route.close()

    def _proxy(self, origin: Origin) -> Address | None:
        url = self._settings.proxy
        if url is None and not origin.is_loopback:
            url = requests.utils.select_proxy(origin.http_url, requests.utils.get_environ_proxies(origin.http_url))
        if not url:
            return None
        try:
            return split_url(url if "://" in url else f"http://{url}")
        except StepError:
            raise StepError("the proxy must be an http:// or https:// URL with a valid host") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        settings = self._settings
        context = create_urllib3_context(cert_reqs=ssl.CERT_NONE if settings.insecure else ssl.CERT_REQUIRED)
        from_environment = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        loading = ca = settings.ca or from_environment or requests.utils.DEFAULT_CA_BUNDLE_PATH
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


def _allows(pattern: str, origin: Origin) -> bool:
    host, _, port = pattern.lower().rpartition(":")
    if not (host and port.isdigit()):
        host, port = pattern.lower(), str(origin.port)
    name = origin.bracketed_host.rstrip(".")
    return int(port) == origin.port and (name.endswith(host[1:]) if host.startswith("*") else name == host)
