"""Flask's routes."""

from typing import Any

from pytest_klaus.features.watch.calls import UNDER_WAY, Route
from pytest_klaus.features.watch.patches import Patches


def watch(flask: Any, patches: Patches) -> None:
    def note_route(app: Any, **_: Any) -> None:
        with patches.harmless():
            if (call := UNDER_WAY.get()) and (rule := (request := flask.request).url_rule):
                route = Route(rule.rule, dict(request.view_args or {}))
                call.route = call.route or route
                call.routes.setdefault(request.script_root + request.path, route)

    flask.request_started.connect(note_route, weak=False)
    patches.add_cleanup(lambda: flask.request_started.disconnect(note_route))
