"""`run.openapiIgnore`: the violations that are known, and the line that would waive another."""

from collections.abc import Iterable, Iterator

from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import compact
from pytest_klaus.compare.path_patterns import covers
from pytest_klaus.compare.routes import route_key
from pytest_klaus.features.openapi.document import Violation
from pytest_klaus.flow.config import OpenApiWaiver


def is_waived(waivers: Iterable[OpenApiWaiver], operation: str, violation: Violation) -> bool:
    paths = [
        waiver.path
        for waiver in waivers
        if waiver.operation == "*" or route_key(waiver.operation) == route_key(operation)
    ]
    if None in paths or violation.keys is None:
        return None in paths
    return all(any(covers(path or "", keys, only_itself=True) for path in paths) for keys in _places(violation))


def waiver_texts(operation: str, violation: Violation) -> Iterator[str]:
    if violation.keys is None:
        yield f"{{operation: {compact(operation)}}}"
    for keys in _places(violation):
        path = "$"
        for key in keys:
            path = f"{path}[*]" if isinstance(key, int) else member_path(path, key)
        yield f"{{operation: {compact(operation)}, path: {compact(path)}}}"


def _places(violation: Violation) -> list[tuple[str | int, ...]]:
    keys = violation.keys
    return [] if keys is None else [(*keys, name) for name in violation.members] or [keys]
