"""A step's headers with their templates filled: as history keeps them, and as they are sent."""

from typing import Any, NamedTuple

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.engine.variables.settings import token
from pytest_klaus.flow.requests import Headers
from pytest_klaus.transport.headers import Repeated


class FilledHeaders(NamedTuple):
    recorded: dict[str, Any]
    sent: dict[str, str]
    has_own_authorization: bool


def filled_headers(written: Headers, context: Context) -> FilledHeaders:
    """A step's own headers replace those of the flow and of the configuration."""
    scope = context.scope
    own = _by_name(written, scope)
    by_name = {key: header for layer in context.header_layers for key, header in _by_name(layer, scope).items()} | own
    recorded: dict[str, Any] = {}
    sent = {}
    for name, template in by_name.values():
        if isinstance(template, str):
            recorded[name] = scope.text(template)
            sent[name] = context.wire_text(recorded[name], template)
        else:
            recorded[name], sent[name] = _repeated(name, template, context)
    return FilledHeaders(recorded, sent, "authorization" in own)


def _repeated(name: str, templates: list[str], context: Context) -> tuple[Any, str]:
    values = [context.scope.text(template) for template in templates]
    sent = list(map(context.wire_text, values, templates))
    if name.lower() == "cookie":
        # RFC 6265 allows only one such line.
        return "; ".join(values), "; ".join(sent)
    return values, Repeated(sent)


def _by_name(headers: Headers, scope: Scope) -> dict[str, tuple[str, str | list[str]]]:
    """Each header's name, filled, and the template of its value, by its name in lower case."""
    by_name = {}
    for typed, value in headers.items():
        name = token(typed, "the header name", scope)
        if name.lower() in by_name:
            raise StepError(f'with its templates filled, the header "{name}" is given twice')
        by_name[name.lower()] = name, value
    return by_name
