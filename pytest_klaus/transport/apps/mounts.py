"""Which app answers for which URL."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.address import Address, Origin
from pytest_klaus.transport.apps import recognition
from pytest_klaus.transport.apps.call import peer
from pytest_klaus.transport.apps.monitor import Monitor
from pytest_klaus.transport.base import Answer, Channel, Hop, Transport
from pytest_klaus.transport.deadline import Stop

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.lifespan import LifespanFailed
    from pytest_klaus.transport.loop import Loop


class AppServer(Protocol):
    def start(self, stop: Stop, limit_ms: int = 0) -> "LifespanFailed | None": ...

    def send(self, hop: Hop, root_path: str) -> Answer: ...

    def open_websocket(self, hop: Hop, root_path: str) -> Channel: ...

    def close(self) -> "LifespanFailed | None": ...


class Mount:
    """The transport to the app at one base URL."""

    def __init__(self, found: recognition.AppAtUrl, server: AppServer) -> None:
        self.base_url = found.base_url
        self.origin = found.address.origin
        self.root_path = found.root_path
        self.server = server
        self.was_asked = False

    def send(self, hop: Hop) -> Answer:
        self.was_asked = True
        return self.server.send(hop, self.root_path)

    def open_websocket(self, hop: Hop) -> Channel:
        self.was_asked = True
        return self.server.open_websocket(hop, self.root_path)

    def peer(self, address: Address) -> str:
        return peer(address)


class Apps:
    """The apps of one value of klaus_app. Only flows with the same Apps share a needed flow's result or a token."""

    def __init__(self, mounts: list[Mount], cause_to_run_alone: str | None) -> None:
        self.mounts = mounts
        # A cache key that does not keep the apps alive.
        self.identity = object()
        # A WSGI app must be called on the test's own thread, and a fixture's event loop is ours only during a test.
        self.cause_to_run_alone = cause_to_run_alone
        # The hosts of the requests that went to none of the apps.
        self.server_hosts: set[str] = set()
        urls = [mount.base_url for mount in mounts]
        self.base_url = recognition.DEFAULT_URL if recognition.DEFAULT_URL in urls else urls[0]
        self._by_origin: dict[Origin, list[Mount]] = {}
        for mount in sorted(mounts, key=lambda mount: -len(mount.root_path)):
            self._by_origin.setdefault(mount.origin, []).append(mount)
        if local := self._by_origin.get(Origin(False, "testserver", 80)):
            # An app may redirect to HTTPS, and no server has this name.
            self._by_origin.setdefault(Origin(True, "testserver", 443), local)

    def transport(self, address: Address) -> Transport | None:
        """None for an origin with no app. At an origin with one, an unmounted path is an error, never sent out."""
        if (mounts := self._by_origin.get(address.origin)) is None:
            self.server_hosts.add(address.origin.host)
            return None
        path = address.target.partition("?")[0] + "/"
        for mount in mounts:
            if path.startswith(f"{mount.root_path}/"):
                return mount
        paths = ", ".join(mount.root_path for mount in mounts)
        raise StepError(f"klaus_app has no app for this path of {address.label}, only for {paths}")

    def start(self, stop: Stop) -> None:
        """Runs the lifespan startups, for a `call` step that comes before any request. Raises StepError."""
        for mount in self.mounts:
            if failure := mount.server.start(stop):
                raise StepError(
                    f"the app at {mount.base_url} {failure.what}", traceback="\n\n".join(failure.tracebacks) or None
                )


class AppServers:
    """One server for each app, however many base URLs or fixtures give it: its lifespan must not run twice at once."""

    def __init__(self, monitor: Monitor, loop: "Callable[[], Loop]") -> None:
        self._monitor = monitor
        self._loop = loop
        # By the app's id. The server keeps the app, and so that id, alive.
        self._servers: dict[int, AppServer] = {}

    def apps(self, value: object, loop: "Loop | None" = None) -> Apps | None:
        """None for an empty mapping. `loop` is the one that ASGI apps need, if any. Raises NotAnApp."""
        found = recognition.read(value)
        mounts = [Mount(one, self._server(one, loop)) for one in found]
        cause = "a WSGI app" if not all(one.is_asgi for one in found) else "an async fixture" if loop else None
        return Apps(mounts, cause) if mounts else None

    def close(self, keep: Iterable[Any] = ()) -> "list[LifespanFailed]":
        """Shuts down the apps that are in none of the values of `keep`."""
        kept = {id(app) for value in keep for app in recognition.apps_in(value)}
        leaving = [self._servers.pop(key) for key in reversed(list(self._servers)) if key not in kept]
        return [failure for server in leaving if (failure := server.close())]

    def _server(self, found: recognition.AppAtUrl, loop: "Loop | None") -> AppServer:
        if (key := id(found.app)) not in self._servers:
            if found.is_asgi:
                from pytest_klaus.transport.apps.asgi import AsgiServer

                self._servers[key] = AsgiServer(found.app, self._monitor, (lambda: loop) if loop else self._loop)
            else:
                from pytest_klaus.transport.apps.wsgi import WsgiServer

                self._servers[key] = WsgiServer(found.app, self._monitor)
        return self._servers[key]
