"""OpenAPI in a pytest run. Each process reads the documents for itself, and the reporter joins what they tell."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from msgspec import convert, to_builtins

from pytest_klaus.base.files import from_os
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.engine import Engine
from pytest_klaus.features.openapi.check import OpenApiCheck
from pytest_klaus.features.openapi.loading import Documents
from pytest_klaus.features.openapi.text import coverage_json, openapi_lines
from pytest_klaus.flow.cases import Case
from pytest_klaus.model.coverage import OpenApiUse, RecordedDocument
from pytest_klaus.model.records import JsonObject
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.model.runs import Run
from pytest_klaus.plugin.events import FeatureNews, Remark
from pytest_klaus.plugin.feature import Feature, Tell
from pytest_klaus.plugin.live_run import LiveRun

_NO_DOCUMENT = "a strict check and a coverage minimum need an OpenAPI document: name one in run.openapi or --openapi"
_IN_A_REPLAY = (
    "openapi: a replay is not checked, nor is its coverage, but a recorded violation fails its step again;"
    " klaus coverage reads the recorded run"
)


class OpenApiFeature(Feature):
    _documents: Documents | None = None
    _has_prepared = False
    # What the reporter has been told.
    _use: OpenApiUse | None = None
    _problems: tuple[RunProblem, ...] = ()

    def join(self, engine: Engine, tell: Tell) -> None:
        if not engine.responder.is_live:
            if engine.responder.has_answers:
                tell(Remark(_IN_A_REPLAY))
            return

        def tell_of(news: RecordedDocument | RunProblem) -> None:
            tell(FeatureNews("openapi", (None, news) if isinstance(news, RunProblem) else (OpenApiUse([news]), None)))

        named = [from_os(source) for source in self.options.klaus_openapi]
        self._documents = Documents(named, engine.folder, engine.secrets, tell_of)
        engine.checks.append(partial(self._check, self._documents))
        tell(FeatureNews("openapi", (OpenApiUse([], self.options.klaus_openapi_coverage_min), None)))

    def _check(self, documents: Documents, context: Context) -> OpenApiCheck | None:
        if not documents.sources(context.case):
            return None
        load = partial(documents.for_flow, context)
        masker, waivers = context.scope.masker, context.case.config.run.openapi_ignore
        return OpenApiCheck(load, documents.refuse, masker, waivers, is_strict=self.options.klaus_openapi_strict)

    def prepare(self, cases: Sequence[Case], selection: Sequence[object], tell: Tell) -> None:
        if (documents := self._documents) is None:
            return
        if not (self._has_prepared or any(map(documents.sources, cases))):
            documents.problem(None, _NO_DOCUMENT)
        self._has_prepared = True
        for case in {id(case.config): case for case in cases}.values():
            documents.read_ahead(case)

    def receive(self, news: Any) -> None:
        use, problem = convert(to_builtins(news), tuple[OpenApiUse | None, RunProblem | None])
        self._use = OpenApiUse.joined([self._use, use])
        if problem and problem not in self._problems:
            self._problems += (problem,)

    def finish(self, run: LiveRun) -> None:
        run.end.openapi = self._use
        run.file_problems += self._problems

    def summary(self, run: Run) -> Iterable[str]:
        return openapi_lines(run)

    def as_json(self, run: Run) -> JsonObject:
        return {"openapi": coverage_json(run.coverage)} if run.coverage else {}


plugin = OpenApiFeature
