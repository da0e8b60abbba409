"""Where a hop is checked against the host guard, and its transport is chosen."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pytest_klaus.base.errors import StepError
from pytest_klaus.transport.address import Address
from pytest_klaus.transport.base import ConnectionSettings, Transport
from pytest_klaus.transport.network.transport import Network

if TYPE_CHECKING:
    from pytest_klaus.transport.apps.mounts import Apps
    from pytest_klaus.transport.loop import OwnLoop


class Transports:
    """The transports that outlive a flow, so that their connections are reused, and the event loop."""

    def __init__(self) -> None:
        self._networks: dict[ConnectionSettings, Network] = {}
        self._loop: OwnLoop | None = None
        self._lock = threading.Lock()

    def network(self, settings: ConnectionSettings) -> Transport:
        return self._networks.get(settings) or self._networks.setdefault(settings, Network(settings))

    def loop(self) -> "OwnLoop":
        """Started at first use, so that other runs do not import asyncio."""
        with self._lock:
            if self._loop is None:
                from pytest_klaus.transport.loop import OwnLoop

                self._loop = OwnLoop()
            return self._loop

    def close(self) -> None:
        if loop := self._loop:
            self._loop = None
            loop.close()
        for network in self._networks.values():
            network.close()


class Client:
    """One flow's way out. `inspect` sees the address of each hop before it is sent, and may raise StepError."""

    def __init__(
        self,
        transports: Transports,
        settings: ConnectionSettings,
        allowed_hosts: Sequence[str] | None,
        inspect: Callable[[Address], None],
        apps: "Apps | None" = None,
    ) -> None:
        self._apps = apps
        self._network = transports.network(settings)
        self._allowed_hosts = allowed_hosts
        self._inspect = inspect

    def transport(self, address: Address) -> Transport:
        """Asked before every hop. Raises StepError for an address that is not allowed."""
        self._inspect(address)
        allowed = self._allowed_hosts
        if allowed is not None and not any(address.origin.matches(pattern) for pattern in allowed):
            raise StepError(f"{address.label} is not in guard.allowedHosts of klaus.config.yaml; nothing was sent")
        return (self._apps and self._apps.transport(address)) or self._network
