"""Validates the parts of an OpenAPI document that we read. Schemas are validated later, when first needed."""

import re
from collections.abc import Callable, Iterator

from pytest_klaus.base.errors import Problem
from pytest_klaus.base.spelling import is_slip_of
from pytest_klaus.base.urls import ROUTE_VARIABLE
from pytest_klaus.base.values import as_text
from pytest_klaus.features.openapi.elements import Element

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")

_STATUS = re.compile(r"[1-5](?:[0-9][0-9]|[Xx][Xx])|default")

_Check = Callable[[Element], Iterator[Problem]]


def is_swagger(root: Element) -> bool:
    return root.has("swagger") and not root.has("openapi")


def version_problem(root: Element) -> Problem | None:
    version = root.child("openapi")
    if is_swagger(root):
        version = root.child("swagger")
        return (
            None
            if version.value in ("2.0", 2)
            else version.problem(f"Swagger {as_text(version.value)} is not read, only 2.0")
        )
    if not root.has("openapi"):
        return root.problem('this is not an OpenAPI document: it has no "openapi" key')
    if not re.match(r"3\.[01](?:\.|$)", str(version.value)):
        return version.problem(f"OpenAPI {as_text(version.value)} is not read, only 3.0 and 3.1")
    return None


def structure_problems(root: Element) -> Iterator[Problem]:
    if not any(map(root.has, ("paths",) if is_swagger(root) else ("paths", "webhooks", "components"))):
        yield root.problem('the document has no "paths"')
    yield from _each(root["servers"], list, _server)
    yield from _each(root["paths"], dict, _path_item, _path_name)
    for item in root["paths"]:
        if item.reference is not None and not is_extension(item):
            yield from _path_item(item)


def is_extension(element: Element) -> bool:
    return str(element.key).startswith("x-")


def _each(
    group: Element, kind: type, check: _Check | None = None, check_key: _Check | None = None
) -> Iterator[Problem]:
    """Checks an optional list or mapping whose members are mappings. With `check_key`, `x-` keys are skipped."""
    if group.value is not None and not isinstance(group.value, kind):
        yield group.problem(f'"{group.key}" must be a {"list" if kind is list else "mapping"}')
        return
    for written in group:
        if check_key and is_extension(written):
            continue
        if check_key:
            yield from check_key(written)
        yield from _mapping(written.followed(), check)


def _mapping(element: Element, check: _Check | None) -> Iterator[Problem]:
    if not isinstance(element.value, dict):
        yield element.problem("this must be a mapping", "write {} for an empty one" if element.value is None else "")
    elif check:
        yield from check(element)


def _misspelt_keys(element: Element, *read: str) -> Iterator[Problem]:
    """A typo in one of the keys that we `read` would silently turn a check off. Other unknown keys are allowed."""
    for key in (key for key in element.value if key not in read):
        if meant := next((word for word in read if is_slip_of(key.lower(), word)), None):
            yield element.child(key).problem(f'unknown key "{key}"', f'did you mean "{meant}"?')


def _server(server: Element) -> Iterator[Problem]:
    if not isinstance(server["url"].value, str):
        yield server.problem('a server needs a "url"')
    yield from _each(server["variables"], dict)


def _path_name(item: Element) -> Iterator[Problem]:
    if not str(item.key).startswith("/"):
        yield item.problem(f'the path "{item.key}" must start with "/"')
    elif re.search("[{}]", ROUTE_VARIABLE.sub("", str(item.key))):
        yield item.problem(f'the path "{item.key}" has a brace without its partner')


def _path_item(item: Element) -> Iterator[Problem]:
    yield from _misspelt_keys(item, *METHODS, "servers")
    yield from _each(item["servers"], list, _server)
    yield from _each(item["parameters"], list, _parameter)
    for method in filter(item.has, METHODS):
        yield from _mapping(item[method], _operation)


def _parameter(parameter: Element) -> Iterator[Problem]:
    if parameter["name"].value is None or not isinstance(parameter["in"].value, str):
        yield parameter.problem('a parameter needs a "name" and an "in"')


def _operation(operation: Element) -> Iterator[Problem]:
    yield from _misspelt_keys(operation, "responses", "servers")
    yield from _each(operation["servers"], list, _server)
    yield from _each(operation["parameters"], list, _parameter)
    yield from _each(operation["responses"], dict, _response, _status)
    if operation.has("requestBody"):
        yield from _mapping(operation["requestBody"], _content)


def _status(response: Element) -> Iterator[Problem]:
    if not _STATUS.fullmatch(str(response.key)):
        yield response.problem(f'"{response.key}" is not a status', "write one such as 200, 2XX or default")


def _response(response: Element) -> Iterator[Problem]:
    if response.has("schema") and not response.has("content"):
        remedy = 'put it under "content" and a media type'
        yield response.child("schema").problem('"schema" stands here only in Swagger 2.0', remedy)
    yield from _misspelt_keys(response, "content", "headers")
    yield from _each(response["headers"], dict)
    yield from _content(response)


def _content(owner: Element) -> Iterator[Problem]:
    content = owner["content"]
    if content.value is not None and not isinstance(content.value, dict):
        yield content.problem('"content" must be a mapping')
        return
    for media in content:
        if "/" not in str(media.key) and media.key != "*":
            yield media.problem(f'"{media.key}" is not a media type', "write one such as application/json")
        elif media.value is not None:
            yield from _mapping(media.followed(), _media)


def _media(media: Element) -> Iterator[Problem]:
    yield from _misspelt_keys(media, "schema")
    if media.has("schema") and not isinstance(media.value["schema"], dict | bool):
        yield media.child("schema").problem("a schema must be a mapping")
