"""Small documents, and steps that have the test API give any response at a documented path."""

import json

from tests.support.project import get

USER = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "name": {"type": "string"}}}


def document(paths, version="3.1.0", **keys):
    return {"openapi": version, "servers": [{"url": "https://shop.test/reply"}], "paths": paths} | keys


def giving(schema, media_type="application/json", **keys):
    return {"description": "", "content": {media_type: {"schema": schema}}} | keys


def answers(responses, method="get"):
    return {method: {"responses": responses}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def reply(path, body=None, name=None, *, method="GET", status=200, headers=None, **keys):
    text = body if isinstance(body, str) else "" if body is None else json.dumps(body)
    request = {"method": method, "query": {"status": status, "body": text} | (headers or {})} | keys.pop("request", {})
    return get(f"/reply{path}", name or f"{method} {path}", request=request, **keys)


SHOP = document(
    {
        "/users": answers({"200": giving({"type": "array", "items": USER})}) | answers({"201": giving(USER)}, "post"),
        "/users/{id}": answers({"200": giving(USER), "404": {"description": ""}}),
        "/health": answers({"204": {"description": ""}}),
    }
)
