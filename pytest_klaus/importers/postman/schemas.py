"""A script's JSON Schema, rewritten so that a flow judges as Postman's two validators do."""

from typing import Any

from pytest_klaus.importers.draft import Unsupported
from pytest_klaus.importers.postman.values import Value

_DRAFTS = {"Ajv": "http://json-schema.org/draft-07/schema#", "tv4": "http://json-schema.org/draft-04/schema#"}
# A flow would check these, or refuse them.
_IGNORED_BY_AJV = {"nullable", "writeOnly", "discriminator", "prefixItems", "dependentRequired", "dependentSchemas"}
_IGNORED_BY_AJV |= {"unevaluatedProperties", "unevaluatedItems", "$schema"}
_IGNORED = {"Ajv": _IGNORED_BY_AJV, "tv4": _IGNORED_BY_AJV | {"format", "const", "contains", "propertyNames", "if"}}
_HOLD_SCHEMAS = {"items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not"}
_HOLD_SCHEMAS |= {"allOf", "anyOf", "oneOf", "if", "then", "else"}
_HOLD_NAMED_SCHEMAS = {"properties", "patternProperties", "definitions", "$defs", "dependencies"}


class ScriptSchema:
    def __init__(self, schema: Value, validator: str) -> None:
        """`validator` is Ajv, which `jsonSchema` uses, or tv4. Raises Unsupported."""
        if not isinstance(written := schema.constant, dict):
            raise Unsupported("a schema must be written out")
        if validator == "Ajv" and "draft-07" not in str(written.get("$schema", "draft-07")):
            raise Unsupported("Postman takes only draft 7 here")
        self._validator = validator
        # The keywords that Postman checks in a way of its own, and that are left out.
        self.left_out: dict[str, None] = {}
        self.written: dict[str, Any] = {"$schema": _DRAFTS[validator]} | self._cleaned(written)

    def _cleaned(self, schema: Any, *, may_leave_out: bool = True) -> Any:
        if isinstance(schema, list):
            return [self._cleaned(each, may_leave_out=may_leave_out) for each in schema]
        if not isinstance(schema, dict):
            return schema
        kept = {}
        for key, value in schema.items():
            # Under these, a schema that checks less can make the whole fail more.
            may_do_without = may_leave_out and key not in ("not", "oneOf", "if")
            if key in _IGNORED[self._validator]:
                continue
            if key == "format" or (key == "multipleOf" and type(value) is not int):
                if not may_leave_out:
                    raise Unsupported(f'Postman checks "{key}" in a way of its own')
                self.left_out[f"{key}: {value}"] = None
            elif key.startswith("exclusiveM") and isinstance(value, bool) != (self._validator == "tv4"):
                raise Unsupported(f'Postman reads "{key}" by another draft')
            elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
                kept[key] = {name: self._cleaned(each, may_leave_out=may_do_without) for name, each in value.items()}
            else:
                kept[key] = self._cleaned(value, may_leave_out=may_do_without) if key in _HOLD_SCHEMAS else value
        return kept
