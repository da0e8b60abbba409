"""The route of a flow's request, and the service that it goes to, as its URL's template tells them."""

import re
from functools import lru_cache

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.urls import path_of
from pytest_klaus.compare.routes import guessed_route
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.model.exchange import Response

_START = re.compile(r"\s*(?:\{\{ *([\w.-]+) *\}\}|[^/]*//[^/?#]*)")
_PLACEHOLDER = re.compile(r"\{\{ *(?:[\w-]+\.)*([^\W\d][\w-]*)?.*?\}\}", re.DOTALL)


def route_and_service(template: str, response: Response, scope: Scope) -> tuple[str, str | None]:
    """An app's own route is better than the template, which has no variable where a test has typed a name."""
    variable, segments = _read(template)
    # A captured link holds ids, and leads to a service that has no name.
    service = None if variable is None or variable.partition(".")[0] in scope.captures else variable
    if response.route:
        return response.route, service
    path = path_of(response.url)
    if response.redirects or (variable and not service) or not segments:
        return guessed_route(path), service
    if not any("{" in segment for segment in segments):
        return guessed_route("/" + "/".join(segments)), service
    try:
        path = path.removeprefix(path_of(scope.text(f"{{{{{variable}}}}}")).rstrip("/")) if variable else path
    except StepError:
        return guessed_route(path), service
    guesses = guessed_route(path).split("/")[1:]
    if len(guesses) != len(segments):
        return guessed_route(path), service
    pairs = zip(segments, guesses, strict=True)
    return "/" + "/".join(_named(segment) if "{" in segment else guess for segment, guess in pairs), service


@lru_cache(maxsize=4096)
def _read(template: str) -> tuple[str | None, list[str]]:
    """The variable that it starts with, and its path's segments, in which each placeholder is `{name}`."""
    if (start := _START.match(template)) is None:
        return None, []
    rest = _PLACEHOLDER.sub(lambda found: f"{{{found[1] or 'id'}}}", template[start.end() :])
    path = re.split("[?#]", rest, maxsplit=1)[0].strip()
    return start[1], path.split("/")[1:] if path.startswith("/") else []


def _named(segment: str) -> str:
    """What is typed around a placeholder, as in `order-{{id}}`, is a part of the id."""
    return segment[segment.index("{") : segment.find("}") + 1] or "{id}"
