"""Sets the engine's OpenAPI checks up from the options, and tells the reporter of the documents."""

from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_klaus.base.files import from_os
from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.openapi.check import OpenApiChecks
from pytest_klaus.features.openapi.loading import Documents
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.coverage_records import OpenApiUse, RecordedDocument
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.plugin.report import events

_NO_DOCUMENT = "a strict check and a coverage minimum need an OpenAPI document: name one in run.openapi or --openapi"
_IN_A_REPLAY = (
    "openapi: a replay is not checked, nor is its coverage, but a recorded violation fails its step again;"
    " klaus coverage reads the recorded run"
)


def use_openapi(
    config: pytest.Config, engine: Engine, folder: Path, cases: list[Case], tell: Callable[[events.Event], None]
) -> None:
    """Called before `cases` run, if an option or a flow's configuration asks for OpenAPI checks."""
    if config.option.klaus_replay is not None:
        tell(events.Remark(_IN_A_REPLAY))
        return
    options = config.option

    def tell_of(news: RecordedDocument | RunProblem) -> None:
        if isinstance(news, RunProblem):
            tell(events.OpenApiUsed(OpenApiUse(), news))
        else:
            tell(events.OpenApiUsed(OpenApiUse([news])))

    if engine.openapi is None:
        documents = Documents([from_os(source) for source in options.klaus_openapi], folder, engine.secrets, tell_of)
        engine.openapi = OpenApiChecks(documents, is_strict=options.klaus_openapi_strict)
        tell(events.OpenApiUsed(OpenApiUse([], options.klaus_openapi_coverage_min)))
        if not any(map(documents.sources, cases)):
            documents.problem(None, _NO_DOCUMENT)
    for case in {id(case.config): case for case in cases}.values():
        engine.openapi.documents.read_ahead(case)
