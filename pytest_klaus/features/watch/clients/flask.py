"""Flask's routes."""

from typing import Any

from pytest_klaus.features.watch.calls import UNDER_WAY
from pytest_klaus.features.watch.patches import Patches
from pytest_klaus.transport.apps.routes import of_flask


def watch(flask: Any, patches: Patches) -> None:
    def note_route(app: Any, **_: Any) -> None:
        with patches.harmless():
            if (call := UNDER_WAY.get()) and (route := of_flask(request := flask.request)):
                call.route = call.route or route
                call.routes.setdefault(request.script_root + request.path, route)

    flask.request_started.connect(note_route, weak=False)
    patches.add_cleanup(lambda: flask.request_started.disconnect(note_route))
