"""OpenAPI coverage in a run's summary and JSON."""

from pytest_klaus.base.values import counted
from pytest_klaus.model.coverage import Coverage
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.runs import Run
from pytest_klaus.render.text import clipped

_SHOWN = 10


def undocumented(coverage: Coverage) -> list[str]:
    """The undocumented statuses of known operations, then the requests that match no operation."""
    titles = coverage.titles()
    statuses = [f"{titles[operation]} {status}" for operation in titles for status in operation.undocumented]
    return [*statuses, *sorted(coverage.undocumented)]


def undocumented_lines(names: list[str], limit: int | None = _SHOWN) -> list[str]:
    lines = [f"  {clipped(name, 200)}" for name in names[:limit]]
    more = [f"  ... and {len(names) - len(lines):,} more; klaus coverage lists them"] if names[len(lines) :] else []
    return ["openapi: not documented, and so not checked:", *lines, *more] if names else []


def openapi_lines(run: Run) -> list[str]:
    if run.coverage is None:
        return []
    lines = [clipped(problem.message, 500) for problem in run.shortfalls]
    if run.coverage.total and not run.shortfalls:
        lines.append(f"openapi: {run.coverage.in_words}")
    if run.coverage.waived:
        lines.append(f"openapi: {counted(run.coverage.waived, 'violation')} waived by run.openapiIgnore")
    return lines + undocumented_lines(undocumented(run.coverage))


def coverage_json(coverage: Coverage) -> JsonObject:
    fields: JsonObject = {
        "operations": {"total": coverage.total, "covered": coverage.covered, "percent": coverage.percent},
        "uncovered": [title for operation, title in coverage.titles().items() if not operation.is_covered],
    }
    fields |= {"waived": coverage.waived} if coverage.waived else {}
    return fields | ({"undocumented": names} if (names := undocumented(coverage)) else {})
