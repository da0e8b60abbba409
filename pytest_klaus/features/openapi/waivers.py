"""`run.openapiIgnore`: the violations that are known, and the line that would waive another."""

from collections.abc import Iterable

from pytest_klaus.base.paths import member_path
from pytest_klaus.base.values import compact
from pytest_klaus.compare.path_patterns import covers
from pytest_klaus.features.openapi.document import Violation
from pytest_klaus.features.openapi.structure import VARIABLE
from pytest_klaus.flow.config import OpenApiWaiver


def is_waived(waivers: Iterable[OpenApiWaiver], operation: str, violation: Violation) -> bool:
    places = [] if violation.keys is None else [violation.keys, _keys(violation)]
    return any(
        waiver.path is None or any(covers(waiver.path, keys, only_itself=True) for keys in places)
        for waiver in waivers
        if waiver.operation == "*" or VARIABLE.sub("{}", waiver.operation) == VARIABLE.sub("{}", operation)
    )


def waiver_text(operation: str, violation: Violation) -> str:
    if violation.keys is None:
        return f"{{operation: {compact(operation)}}}"
    path = "$"
    for key in _keys(violation):
        path = f"{path}[*]" if isinstance(key, int) else member_path(path, key)
    return f"{{operation: {compact(operation)}, path: {compact(path)}}}"


def _keys(violation: Violation) -> tuple[str | int, ...]:
    return (*(violation.keys or ()), *([] if violation.lacking is None else [violation.lacking]))
