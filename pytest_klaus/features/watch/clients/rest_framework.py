"""Django REST framework's RequestsClient. Its APIClient is one of Django's."""

from typing import Any

from pytest_klaus.features.watch.calls import App
from pytest_klaus.features.watch.clients.requests import Send
from pytest_klaus.features.watch.patches import Patches


class _SendToApp(Send):
    def before(self) -> None:
        super().before()
        self.call.app = App(self.client.app)


def watch(test: Any, patches: Patches) -> None:
    # It is there only if requests is installed.
    if adapter := getattr(test, "DjangoTestAdapter", None):
        patches.around(adapter, "send", _SendToApp)
