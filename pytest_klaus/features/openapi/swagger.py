"""Adds to a Swagger 2.0 document the keys under which OpenAPI 3.0 says the same.

Schemas stay where they are written and are referred to, so that an error in one names its own line.
"""

from typing import Any

from pytest_klaus.base.values import as_text
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.features.openapi.structure import METHODS, is_extension

_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_FILE = {"type": "string", "format": "binary"}
_NOT_OF_A_SCHEMA = ("name", "in", "description", "required", "collectionFormat", "allowEmptyValue")
_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited"}
_FLOWS = {"application": "clientCredentials", "accessCode": "authorizationCode"}


def upgrade(root: Element) -> None:
    """What has a wrong shape is left as it is, to be reported with the faults of any other document."""
    root.value["servers"] = _servers(root)
    schemes = {scheme.key: _security(scheme.followed()) for scheme in root["securityDefinitions"]}
    root.value["components"] = {"securitySchemes": schemes}
    items = (item for written in root["paths"] if not is_extension(written) for item in (written.followed(), written))
    for item in {id(item.value): item for item in items if isinstance(item.value, dict)}.values():
        for operation in (item[method] for method in METHODS):
            if isinstance(operation.value, dict):
                _upgrade_responses(operation, _types(operation, root, "produces") or ["*/*"])
                _upgrade_parameters(operation, item, _types(operation, root, "consumes"))


def _servers(root: Element) -> list[dict[str, str]]:
    path = as_text(root["basePath"].value or "/")
    if not (host := root["host"].value):
        return [{"url": path}]
    schemes = [scheme for scheme in ("https", "http") if scheme in (each.value for each in root["schemes"])]
    return [{"url": f"{scheme}//{host}{path}"} for scheme in [f"{scheme}:" for scheme in schemes] or [""]]


def _security(scheme: Element) -> Any:
    if scheme["type"].value == "basic":
        return {"type": "http", "scheme": "basic"}
    if scheme["type"].value == "oauth2":
        flow = as_text(scheme["flow"].value)
        return {"type": "oauth2", "flows": {_FLOWS.get(flow, flow): scheme.value}}
    return scheme.value


def _types(operation: Element, root: Element, key: str) -> list[str]:
    return [as_text(each.value) for each in (operation if operation.has(key) else root)[key]]


def _reference(target: Element, owner: Element) -> dict[str, str]:
    return {"$ref": target.uri.removeprefix(owner.file.uri)}


def _content(owner: Element, operation: Element, types: list[str]) -> dict[str, Any]:
    is_file = owner["schema"]["type"].value == "file"
    return {name: {"schema": _FILE if is_file else _reference(owner.child("schema"), operation)} for name in types}


def _upgrade_responses(operation: Element, types: list[str]) -> None:
    """One that is referred to is replaced, since each operation that shares it has types of its own."""
    responses = operation["responses"]
    for written in responses if isinstance(responses.value, dict) else ():
        if not is_extension(written) and (response := written.followed()).has("schema"):
            own = {} if written.reference else written.value
            responses.value[written.key] = own | {"content": _content(response, responses, types)}


def _upgrade_parameters(operation: Element, item: Element, types: list[str]) -> None:
    found = (each.followed() for owner in (item, operation) for each in owner["parameters"])
    fields: dict[str, Element] = {}
    for parameter in (each for each in found if isinstance(each.value, dict)):
        if parameter["in"].value == "body":
            content = _content(parameter, operation, types or ["application/json"]) if parameter.has("schema") else {}
            operation.value["requestBody"] = {"content": content}
            continue
        if not parameter.has("schema"):
            _upgrade_parameter(parameter)
        if parameter["in"].value == "formData":
            fields[as_text(parameter["name"].value)] = parameter
    if fields:
        has_file = any(field["type"].value == "file" for field in fields.values())
        schema = {
            "type": "object",
            "required": [name for name, field in fields.items() if field["required"].value is True],
            "properties": {name: _reference(field.child("schema"), operation) for name, field in fields.items()},
        }
        media = {"schema": schema, "encoding": {name: _style(field) for name, field in fields.items()}}
        is_multipart = has_file or (_MULTIPART in types and _FORM not in types)
        operation.value["requestBody"] = {"content": {_MULTIPART if is_multipart else _FORM: media}}


def _upgrade_parameter(parameter: Element) -> None:
    written = parameter.value
    schema = _FILE if written.get("type") == "file" else {k: v for k, v in written.items() if k not in _NOT_OF_A_SCHEMA}
    written |= {"schema": schema, "example": written.get("x-example")} | _style(parameter)


def _style(parameter: Element) -> dict[str, Any]:
    kind = as_text(parameter["collectionFormat"].value)
    return {"explode": kind == "multi"} | ({"style": _STYLES[kind]} if kind in _STYLES else {})
