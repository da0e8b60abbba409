"""Checks responses against OpenAPI documents, and notes which operations they reached."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.base.paths import BODY, path_to
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.execution import FlowCheck, StepResult
from pytest_klaus.engine.recording import Observation, learn_credentials
from pytest_klaus.engine.request.url_secrets import url_to_record
from pytest_klaus.features.openapi.document import Operation, Violation
from pytest_klaus.features.openapi.loading import LoadedDocument
from pytest_klaus.features.openapi.routes import best_match, request_name
from pytest_klaus.features.openapi.waivers import is_waived, waiver_texts
from pytest_klaus.flow.config import OpenApiWaiver
from pytest_klaus.masking.masker import Masker
from pytest_klaus.model.coverage import FlowCoverage, entry_for, is_server_error
from pytest_klaus.model.exchange import Response
from pytest_klaus.model.identity import StepId, step_id
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.text import printable
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.deadline import Stop

_MAX_UNDOCUMENTED = 20
_MAX_OFFERS = 10
_MAX_VIOLATIONS = 100

# None stands for a document that is bad, or cannot be fetched.
Loaded = list[LoadedDocument | None]


class OpenApiCheck(FlowCheck):
    """It sees only a step's last attempt: a violation is no reason to send a request again."""

    def __init__(
        self,
        load: Callable[[Stop], Loaded],
        refuse: Callable[[DefinitionError, str | None], None],
        masker: Masker,
        waivers: Sequence[OpenApiWaiver],
        *,
        is_strict: bool,
    ) -> None:
        """`load` is called at the first response. `refuse` takes a document's fault, and its URL if it has one."""
        self.coverage = FlowCoverage()
        self._load = load
        self._refuse = refuse
        self._masker = masker
        self._is_strict = is_strict
        self._waivers = waivers
        # For each step that failed, the waivers that would let it pass.
        self._offers: dict[StepId, list[str]] = {}
        self._loaded: Loaded | None = None

    def after_step(self, step: Observation) -> Iterator[Result]:
        exchange = step.exchange
        if exchange.kind not in ("http", "sse"):
            return
        if self._loaded is None:
            # If the fetch is interrupted, the flow's cleanup must not wait for another.
            self._loaded = [None]
            self._loaded = self._load(step.stop)
        for response in (*exchange.response.earlier, exchange.response):
            for ok, (words, expected, actual, keys, _) in self._check_hop(step, response, self._loaded):
                checked = result(None, "request", "openapi", ok, expected, actual, f"openapi: {words}")
                yield checked if keys is None else checked.reading(BODY, path_to("$", keys))

    def after_masking(self, step: Observation, whole: StepRecord, stored: StepRecord) -> Iterable[Result]:
        # A watched request is named only once its operation is known.
        if offers := step.notes.get(OpenApiCheck):
            self._offers[step.id] = offers
        return ()

    def after_flow(self, results: Sequence[StepResult], outcome: FlowOutcome) -> None:
        outcome.record.openapi = self.coverage

    def advice(self, record: StepRecord, noisy_paths: Iterable[str]) -> list[str]:
        offers = list(dict.fromkeys(self._offers.get(step_id(record), ())))[:_MAX_OFFERS]
        lines = [f"    - {printable(self._masker.text(offer))}" for offer in offers]
        return (
            ["", "  if that is a known mismatch, waive it in klaus.config.yaml, under run.openapiIgnore:", *lines]
            if lines
            else []
        )

    def _check_hop(self, step: Observation, response: Response, loaded: Loaded) -> Iterator[tuple[bool, Violation]]:
        exchange = step.exchange
        usable, first = list(filter(None, loaded)), (*exchange.response.earlier, exchange.response)[0]
        exchange.operation = None
        if found := best_match([one.routes for one in usable], response.method, response.url):
            document, position = usable[found[0]], found[1]
            operation = document.document.operations[position]
            exchange.operation = operation.name
            reached = self.coverage.reached.setdefault(document.record.key, [])
            if (position, response.status) not in reached:
                reached.append((position, response.status))
            verdicts = self._check_response(document, operation, response, step)
            yield from self._with_waivers(verdicts, operation.name, step)
        # A bad document might have had the path, and a redirect to another origin has left the API.
        elif len(usable) == len(loaded) and split_url(response.url).origin == split_url(first.url).origin:
            learn_credentials(exchange, masker := self._masker)
            url = url_to_record(response.url, masker.secrets.declared)
            name = request_name(masker.text(response.method), masker.text(url))
            if name not in self.coverage.undocumented and len(self.coverage.undocumented) < _MAX_UNDOCUMENTED:
                self.coverage.undocumented.append(name)
            if self._is_strict:
                yield False, Violation(f"{name} is not documented", actual=name)

    def _with_waivers(
        self, verdicts: Iterable[tuple[bool, Violation]], operation: str, step: Observation
    ) -> Iterator[tuple[bool, Violation]]:
        """Waived violations have a limit of their own, so that they cannot crowd out another."""
        waived = failed = 0
        for ok, violation in verdicts:
            if ok:
                yield ok, violation
            elif is_waived(self._waivers, operation, violation):
                self.coverage.waived += 1
                if (waived := waived + 1) <= _MAX_VIOLATIONS:
                    yield True, Violation(f"waived: {violation.words}")
            else:
                step.notes.setdefault(OpenApiCheck, []).extend(waiver_texts(operation, violation))
                yield ok, violation
                if (failed := failed + 1) == _MAX_VIOLATIONS:
                    return

    def _check_response(
        self, loaded: LoadedDocument, operation: Operation, response: Response, step: Observation
    ) -> Iterator[tuple[bool, Violation]]:
        responses, status = operation.responses, response.status
        if (entry := entry_for(status, responses)) is None:
            if self._is_strict or (is_server_error(status) and not step.asserts_status):
                words = f"the status {status} is not documented; documented: {', '.join(responses) or 'none'}"
                yield False, Violation(f"{operation.name}: {words}", list(responses), status)
            return
        try:
            verdict = loaded.checker.check(
                responses[entry], response, was_followed=response is not step.exchange.response
            )
        except DefinitionError as error:
            self._refuse(error, loaded.record.source if loaded.was_fetched else None)
            return
        subject = f"{operation.name} {status}"
        violation = None
        for violation in verdict.violations:
            yield False, violation._replace(words=f"{subject}: {violation.words}")
        if violation is None:
            checked = "the response matches" if verdict.has_checked_body else "the status and headers match"
            yield True, Violation(f"{subject}: {checked}")
