"""The routes of Starlette and FastAPI. Their TestClient is one of httpx."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pytest_klaus.features.watch.calls import UNDER_WAY, App, Call
from pytest_klaus.features.watch.patches import Patches
from pytest_klaus.transport.apps.routes import of_starlette

_names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def describe(call: Call, path: str, scopes: Sequence[Mapping[str, Any]]) -> None:
    """The innermost router has the route, which it leaves in the scope."""
    for scope in reversed(scopes):
        if scope["path"] == path or scope["path"] == scope.get("root_path", "") + path:
            call.route = of_starlette(scope)
            if app := scope.get("app"):
                call.app = App(app, _name(app, scope.get("endpoint")), partial(_document, app))
            return


def _name(app: Any, endpoint: Any) -> str:
    """Its title or, if that is the default, the name by which a server would be told to run it."""
    if (title := getattr(app, "title", "FastAPI")) != "FastAPI":
        return str(title)
    if app not in _names and (variables := getattr(endpoint, "__globals__", None)):
        variable = next((f":{name}" for name, value in list(variables.items()) if value is app), "")
        _names[app] = f"{variables.get('__name__')}{variable}"
    return _names.get(app, "")


def _document(app: Any, path: str) -> str | None:
    if path != getattr(app, "openapi_url", None):
        return None
    # FastAPI keeps the document, and would miss a route that a later test adds.
    kept = app.openapi_schema
    try:
        return json.dumps(app.openapi())
    finally:
        app.openapi_schema = kept


def _noting_scope(original: Any) -> Any:
    async def call_router(router: Any, scope: Any, receive: Any, send: Any) -> None:
        __tracebackhide__ = True
        if (call := UNDER_WAY.get()) and scope.get("type") == "http" and not call.seconds:
            call.scopes.append(scope)
        await original(router, scope, receive, send)

    return call_router


def watch(routing: Any, patches: Patches) -> None:
    patches.replace(routing.Router, "__call__", _noting_scope)
