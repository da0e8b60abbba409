"""The route by which a framework answers a request. No framework is imported here."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pytest_klaus.compare.routes import Route

_GROUP = re.compile(r"\((?:\?P<(\w+)>|(?!\?))(?:\\.|[^()\\]|\((?:\\.|[^()\\])*\))*\)")
_ANCHOR_OR_ESCAPE = re.compile(r"\^|\$|\\Z|/\?|\\(?=\W)")


def of_starlette(scope: Mapping[str, Any]) -> Route | None:
    route = scope.get("route")
    # A mount has no endpoint, and leaves the rest of the path to its app.
    if isinstance(template := getattr(route, "path", None), str) and hasattr(route, "endpoint"):
        return Route(template, dict(scope.get("path_params", {})))
    return None


def of_flask(request: Any) -> Route | None:
    return Route(request.url_rule.rule, dict(request.view_args or {})) if request.url_rule else None


def of_django(match: Any) -> Route | None:
    return Route(_without_regex(match.route), match.kwargs) if match else None


@lru_cache(maxsize=1024)
def _without_regex(route: str) -> str:
    return "/" + _ANCHOR_OR_ESCAPE.sub("", _GROUP.sub(lambda group: f"<{group[1] or 'id'}>", route))
