"""Checks a run's responses against its OpenAPI documents, and notes which operations each flow reached."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import Execution
from pytest_klaus.engine.openapi_actions import Exchange, OpenApiAction, watched
from pytest_klaus.engine.request.url_secrets import url_to_record
from pytest_klaus.features.openapi.document import Operation
from pytest_klaus.features.openapi.loading import Documents, LoadedDocument
from pytest_klaus.features.openapi.routes import best_match, request_name
from pytest_klaus.features.openapi.violations import Violation
from pytest_klaus.model.coverage import entry_for
from pytest_klaus.model.coverage_records import FlowCoverage
from pytest_klaus.transport.deadline import Stop

_MAX_UNDOCUMENTED = 20


class OpenApiChecks:
    def __init__(self, documents: Documents, *, is_strict: bool) -> None:
        self.documents = documents
        self.coverage: WeakKeyDictionary[Execution, FlowCoverage] = WeakKeyDictionary()
        self._is_strict = is_strict

    def for_flow(self, execution: Execution, context: Context) -> "FlowChecks | None":
        if not self.documents.sources(execution.case):
            return None
        self.coverage[execution] = FlowCoverage()
        return FlowChecks(self.documents, context, self.coverage[execution], is_strict=self._is_strict)


class FlowChecks:
    watched = staticmethod(watched)

    def __init__(self, documents: Documents, context: Context, coverage: FlowCoverage, *, is_strict: bool) -> None:
        self._documents = documents
        self._context = context
        self._coverage = coverage
        self._is_strict = is_strict
        self._loaded: list[LoadedDocument | None] | None = None

    def check(self, attempt: Attempt, stop: Stop) -> None:
        """For a step's last attempt: a violation is no reason to send a request again. Raises StepError."""
        action = attempt.action
        if not (isinstance(action, OpenApiAction) and action.was_answered):
            return
        if self._loaded is None:
            # If the fetch is interrupted, the flow's cleanup must not wait for another.
            self._loaded = [None]
            self._loaded = self._documents.for_flow(self._context, stop)
        for exchange in action.exchanges:
            for ok, (words, expected, actual) in self._check_exchange(action, exchange, self._loaded):
                entry = result(attempt.step, "request", "openapi", ok, expected, actual, f"openapi: {words}")
                attempt.results.append(entry)

    def _check_exchange(
        self, action: OpenApiAction, exchange: Exchange, loaded: list[LoadedDocument | None]
    ) -> Iterator[tuple[bool, Violation]]:
        usable = list(filter(None, loaded))
        action.operation = None
        if found := best_match([one.routes for one in usable], exchange.method, exchange.url):
            document, position = usable[found[0]], found[1]
            operation = document.document.operations[position]
            action.operation = operation.name
            reached = self._coverage.reached.setdefault(document.record.key, [])
            if (position, exchange.response.status) not in reached:
                reached.append((position, exchange.response.status))
            yield from self._check_response(
                document, operation, exchange, was_followed=exchange.response is not action.response
            )
        # A bad document might have had the path, and a redirect to another origin has left the API.
        elif len(usable) == len(loaded) and exchange.is_at_first_origin:
            action.learn_credentials()
            masker = self._context.scope.masker
            url = url_to_record(exchange.url, masker.secrets.declared)
            name = request_name(masker.text(exchange.method), masker.text(url))
            if name not in self._coverage.undocumented and len(self._coverage.undocumented) < _MAX_UNDOCUMENTED:
                self._coverage.undocumented.append(name)
            if self._is_strict:
                yield False, Violation(f"{name} is not documented", actual=name)

    def _check_response(
        self, loaded: LoadedDocument, operation: Operation, exchange: Exchange, *, was_followed: bool
    ) -> Iterator[tuple[bool, Violation]]:
        responses, status = operation.responses, exchange.response.status
        if (entry := entry_for(status, responses)) is None:
            if self._is_strict:
                words = f"the status {status} is not documented; documented: {', '.join(responses) or 'none'}"
                yield False, Violation(f"{operation.name}: {words}", list(responses), status)
            return
        try:
            verdict = loaded.checker.check(
                responses[entry], exchange.method, exchange.response, was_followed=was_followed
            )
        except DefinitionError as error:
            self._documents.refuse(error, loaded.record.source if loaded.was_fetched else None)
            return
        subject = f"{operation.name} {status}"
        for violation in verdict.violations:
            yield False, violation._replace(words=f"{subject}: {violation.words}")
        if not verdict.violations:
            checked = "the response matches" if verdict.has_checked_body else "the status and headers match"
            yield True, Violation(f"{subject}: {checked}")
