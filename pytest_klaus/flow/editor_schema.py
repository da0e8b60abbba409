"""JSON Schemas of our own file formats, derived from their models."""

from collections.abc import Iterator
from typing import Any

import msgspec

from pytest_klaus.flow.assertions import BodyCheck
from pytest_klaus.flow.config import Config
from pytest_klaus.flow.definition import BOOKKEEPING, Definition
from pytest_klaus.flow.model import FlowDefinition
from pytest_klaus.model.records import StepRecord

_MODELS: dict[str, Any] = {"flow": FlowDefinition, "config": Config, "history": StepRecord}
_TEMPLATE = {"type": "string", "pattern": r"\{\{"}


def editor_schema(target: str) -> dict[str, Any]:
    model = _MODELS[target]
    definitions = msgspec.json.schema(model)["$defs"]
    is_yaml = model is not StepRecord
    literal = {kind.__name__ for kind in _subclasses(Definition) if not kind.takes_templates}
    for name, definition in definitions.items():
        definition["properties"] = {
            key: _as_written(schema, is_yaml=is_yaml)
            for key, schema in definition["properties"].items()
            if key not in BOOKKEEPING
        }
        if is_yaml:
            definition["additionalProperties"] = False
        if is_yaml and name not in literal:
            definition["properties"] = {key: _or_template(schema) for key, schema in definition["properties"].items()}
    if model is FlowDefinition:
        definitions[BodyCheck.__name__]["oneOf"] = [{"required": ["path"]}, {"required": ["xpath"]}]
    root = definitions.pop(model.__name__) | {"title": f"klaus {target}"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _subclasses(base: type[Definition]) -> Iterator[type[Definition]]:
    yield base
    for kind in base.__subclasses__():
        yield from _subclasses(kind)


def _or_template(schema: dict[str, Any]) -> dict[str, Any]:
    """Lets a key that takes only numbers take a template too."""
    about = {key: schema[key] for key in ("description", "default") if key in schema}
    options = schema.get("anyOf") or [{key: value for key, value in schema.items() if key not in about}]
    if all(option.get("type") in ("integer", "number") for option in options):
        return about | {"anyOf": [*options, _TEMPLATE]}
    return schema


def _as_written(schema: dict[str, Any], *, is_yaml: bool, is_item: bool = False) -> dict[str, Any]:
    """Adapts a model's schema to the file: None means an omitted key, and YAML may give text as a number or boolean."""
    schema = dict(schema)
    if schema.get("default") in (None, "", [], {}) or isinstance(schema["default"], dict):
        schema.pop("default", None)
    if "anyOf" in schema:
        options = [option for option in schema.pop("anyOf") if is_item or option != {"type": "null"}]
        options = [_as_written(option, is_yaml=is_yaml) for option in options]
        return schema | (options[0] if len(options) == 1 else {"anyOf": options})
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _as_written(schema[key], is_yaml=is_yaml, is_item=True)
    if is_yaml and schema.get("type") == "string" and "pattern" not in schema:
        schema["type"] = ["string", "number", "boolean"]
    if "null" in schema.get("enum", ()):
        schema["enum"] = [*schema["enum"], None]
    return schema
