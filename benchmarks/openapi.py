"""What a large OpenAPI description adds to a run. KLAUS_BENCHMARK_OPENAPI may name GitHub's own, as JSON."""

import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import Command, Figure, Stopwatch, difference
from benchmarks.server import running_server

OPERATIONS = 1250
SCHEMAS = 1000
LIMIT_MS = 2000

_ITEM = {"id": {"type": "integer"}, "name": {"type": "string"}, "tags": {"type": "array", "items": {"type": "string"}}}


def _ref(number: int) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/schema-{number}"}


def _generated() -> dict[str, Any]:
    """As large as GitHub's in bytes, operations and schemas. A schema refers to up to 15 others."""
    dice = random.Random(1)

    def text() -> dict[str, Any]:
        return {"type": "string", "description": dice.randbytes(20).hex(), "example": dice.randbytes(8).hex()}

    def schema(number: int) -> dict[str, Any]:
        members = {f"member_{index}": text() for index in range(45)}
        members |= {f"part_{index}": _ref(dice.randrange(15)) for index in range(3 if number >= 15 else 0)}
        return {"type": "object", "properties": members}

    def operation(number: int) -> dict[str, Any]:
        example = {f"member_{index}": dice.randbytes(8).hex() for index in range(25)}
        found = {"content": {"application/json": {"schema": _ref(number % SCHEMAS), "example": example}}}
        responses = {"200": found, "404": {"$ref": "#/components/responses/missing"}}
        parameters = [{"name": name, "in": "query", "schema": text()} for name in ("page", "sort")]
        return {"description": dice.randbytes(200).hex(), "parameters": parameters, "responses": responses}

    paths = {f"/group-{n % 40}/{{owner}}/{{name}}/thing-{n}": {"get": operation(n)} for n in range(OPERATIONS)}
    schemas = {f"schema-{number}": schema(number) for number in range(SCHEMAS)}
    schemas["repository"] = schema(SCHEMAS)
    return {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas, "responses": {"missing": {}}}}


def large_description(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    real = os.environ.get("KLAUS_BENCHMARK_OPENAPI")
    description = json.loads(Path(real).read_bytes()) if real else _generated()
    # The server's one operation, with a member that has a large schema of the description compiled too.
    item = {"required": list(_ITEM), "properties": _ITEM | {"in": {"$ref": "#/components/schemas/repository"}}}
    responses = {"200": {"content": {"application/json": {"schema": item}}}}
    description["paths"]["/items/{number}"] = {"get": {"responses": responses}}
    size = (folder / "api.json").write_bytes(json.dumps(description, indent=2).encode())
    with running_server() as url:
        requests = ({"method": "GET", "url": f"{url}/items/{n}", "headers": {"Authorization": "a"}} for n in range(20))
        steps = [{"name": str(n), "request": request, "assert": {"status": 200}} for n, request in enumerate(requests)]
        (folder / "items.flow.yaml").write_text(json.dumps({"name": "items", "steps": steps}), encoding="utf-8")
        arguments = ["-m", "pytest", "-p", "klaus", "-q"]
        checked, plain = stopwatch.compare(
            Command(folder, [*arguments, "--klaus-openapi=api.json", "--klaus-openapi-strict"], "openapi: 1 of 1,"),
            Command(folder, arguments, "20 passed"),
        )
    name = (
        f"""what {"GitHub's" if real else "a generated"} OpenAPI description of {size / 10**6:.0f} MB adds to a run"""
    )
    yield difference(name, checked, plain, LIMIT_MS)
