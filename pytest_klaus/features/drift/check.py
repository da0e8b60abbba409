"""Compares the shape of each passing step's response with the baseline, or with its earlier passing runs."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pytest_klaus.base.values import compact, dump_json, json_copy
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import FlowCheck, StepResult
from pytest_klaus.engine.recording import Observation
from pytest_klaus.engine.responder import Responder
from pytest_klaus.features.drift.changes import ShapeChange, shape_changes
from pytest_klaus.features.drift.shapes import AnswerShape, answer_shape, merged, values_hash
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.source import Node
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.coverage import is_server_error
from pytest_klaus.model.identity import WHOLE_LOOP, StepId, without_loop_numbers
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.run_records import Drift

if TYPE_CHECKING:
    from pytest_klaus.features.drift.baseline.checking import Baseline

# Takes a step and the hashes of its request and its shape. Gives its past shapes, newest first, or None
# if the latest has the same hash.
ShapeLookup = Callable[[StepId, str | None, str | None], list[AnswerShape] | None]

_MAX_STORED_SHAPE_BYTES = 2**14
_MAX_ASSERTIONS = 20
_ACCEPT_BY_HISTORY = "one run with --klaus-drift=warn"


@dataclass(eq=False, slots=True)
class Comparison:
    """What the check notes about a step that passed."""

    shape: AnswerShape
    shape_hash: str
    request_hash: str | None
    # With its status, if a change is to be told by that.
    operation: str | None = None
    drift: list[Drift] = field(default_factory=list)
    # Set if drift is to fail, but history had nothing to compare with.
    is_uncompared: bool = False
    # With a baseline: how many entries it was checked against, and those that the baseline lacks.
    checked: int = 0
    unlisted: list[str] = field(default_factory=list)


class DriftCheck(FlowCheck):
    """Its memory is the baseline if there is one, and else history."""

    def __init__(self, past: ShapeLookup, baseline: "Baseline | None" = None, *, fails: bool) -> None:
        self._past = past
        self._baseline = baseline
        self._fails = fails
        # One object for each distinct shape, so that a long loop does not keep thousands of copies.
        self._shapes: dict[str, AnswerShape] = {}

    def request_of(self, step: Observation) -> tuple[str | None, bool]:
        """The hash of its request as it is written, and whether it is compared only when its loop ends."""
        return step.request_as_written

    def after_masking(self, step: Observation, whole: StepRecord, stored: StepRecord) -> list[Result]:
        if whole.status != "passed" or (shape := answer_shape(whole)) is None:
            return []
        request, is_in_loop = self.request_of(step)
        found = Comparison(self._shapes.setdefault(shape_hash := shape.hash(), shape), shape_hash, request)
        step.notes[DriftCheck] = found
        stored.shape_hash, stored.request_hash, stored.values_hash = shape_hash, request, values_hash(stored)
        if _is_shortened(stored) and len(dump_json(shape)) <= _MAX_STORED_SHAPE_BYTES:
            stored.shape = json_copy(shape)
        if whole.source and whole.response:
            found.operation = f"{whole.operation} {whole.response.status}"
        past = None if is_in_loop else self._past(step.id, request, shape_hash)
        if self._baseline is None:
            return self._compare(found, shape, step.id, past)
        results = self._against_baseline(self._baseline, found, step, whole)
        if past and not found.drift:
            # A baseline cannot tell these, so history still warns of them.
            changes = (change for change in shape_changes(shape, past) if change.kind in ("status", "empty"))
            found.drift = [Drift(step.id.step, *change, step.id.loop, False, found.operation) for change in changes]
        return results

    def after_flow(self, results: Sequence[StepResult], outcome: FlowOutcome) -> None:
        compared = _comparisons(results)
        # A change that several iterations of a loop show is listed once.
        distinct: dict[tuple[object, ...], Drift] = {}
        for drift in (drift for found in compared for drift in found.drift):
            name = without_loop_numbers(drift.step)
            key = name, drift.path, drift.kind, drift.before, drift.after, drift.operation
            distinct[key] = replace(drift, step=name, loop=None) if key in distinct else drift
        outcome.record.drift = list(distinct.values())
        outcome.record.uncompared = sum(found.is_uncompared for found in compared)
        if self._baseline:
            unlisted = list(dict.fromkeys(name for found in compared for name in found.unlisted))
            outcome.notes = outcome.notes | {"drift": (sum(found.checked for found in compared), unlisted)}

    def _against_baseline(
        self, baseline: "Baseline", found: Comparison, step: Observation, whole: StepRecord
    ) -> list[Result]:
        for name, changes in baseline.check(whole, found.shape, found.shape_hash).items():
            known = ", ".join(map(str, baseline.other_statuses(name))) if changes is None else ""
            status = step.exchange.response.status
            if known and is_server_error(status) and not step.asserts_status:
                changes = [ShapeChange("response.status", "status", known, str(status))]
            if changes is None:
                found.unlisted.append(f"{name} (it has {known})" if known else name)
            else:
                found.checked += 1
                found.drift += (Drift(step.id.step, *change, step.id.loop, self._fails, name) for change in changes)
        return self._results(found, "run klaus accept")

    def _compare(
        self, found: Comparison, shape: AnswerShape, step: StepId, past: list[AnswerShape] | None
    ) -> list[Result]:
        if not past:
            found.is_uncompared = self._fails and past is not None
            return []
        changes = shape_changes(shape, past)
        found.drift = [Drift(step.step, *change, step.loop, self._fails, found.operation) for change in changes]
        return self._results(found, f"{_ACCEPT_BY_HISTORY} accepts it")

    def _results(self, found: Comparison, remedy: str) -> list[Result]:
        results: list[Result] = []
        for drift in found.drift[:_MAX_ASSERTIONS] if self._fails else ():
            where = f"{drift.operation}: {drift.path}" if self._baseline else drift.path
            message = f"drift: {where}: {drift.in_words}{'' if results else f'; if that is right, {remedy}'}"
            results.append(result(None, "name", "drift", False, drift.before, drift.after, message))
        return results


class FlowDrift(DriftCheck):
    """In a flow, an edit of a request starts its comparison anew, and a loop's iterations are compared together."""

    def __init__(self, past: ShapeLookup, baseline: "Baseline | None", context: Context, *, fails: bool) -> None:
        super().__init__(past, baseline, fails=fails)
        self._context = context
        # Calls from Python are told apart by their test, since their variables often hold fresh ids.
        self._inputs = context.python.test or compact(context.case.row)
        self._requests: dict[tuple[str, ...], tuple[str, bool]] = {}

    def request_of(self, step: Observation) -> tuple[str, bool]:
        assert isinstance(step, Attempt)
        if (names := (*(caller.name for caller in step.callers), step.step.name)) not in self._requests:
            chain = self._call_chain(step)
            is_in_loop = any(_has_varying_items(link) for _, link in chain)
            self._requests[names] = _request_hash(chain, self._inputs, self._context.secrets.declared), is_in_loop
        return self._requests[names]

    def after_loop(self, last: Attempt, results: Sequence[StepResult]) -> Iterator[Attempt]:
        """An iteration may get another item in each run, so all are compared together, like a list's items."""
        chain = [step for _, step in self._call_chain(last)]
        if self._baseline or not _has_varying_items(last.step) or any(map(_has_varying_items, chain[:-1])):
            return
        by_name: dict[str, list[StepResult]] = {}
        for found in results:
            by_name.setdefault(without_loop_numbers(found.id.step), []).append(found)
        for name, iterations in by_name.items():
            compared = _comparisons(iterations)
            if compared and not any(found.status == "failed" for found in iterations):
                together = merged(list({one.shape_hash: one.shape for one in compared}.values()))
                past = self._past(StepId(last.id.flow, name, WHOLE_LOOP), compared[-1].request_hash, None)
                if failures := self._compare(compared[-1], together, StepId(last.id.flow, name), past):
                    attempt = Attempt(replace(chain[0], name=name, retry=None), self._context, Responder(), last.stop)
                    attempt.results = failures
                    yield attempt

    def _call_chain(self, attempt: Attempt) -> list[tuple[Flow, Step]]:
        flow, chain = self._context.case.flow, []
        for caller in attempt.callers:
            chain.append((flow, next(step for step in flow.steps if step.name == caller.name)))
            flow = flow.inner[caller.name]
        return [*chain, (flow, attempt.step)]


def _comparisons(results: Sequence[StepResult]) -> list[Comparison]:
    return [found.notes[DriftCheck] for found in results if DriftCheck in found.notes]


def _is_shortened(record: StepRecord) -> bool:
    is_cut = record.response is not None and record.response.body_size is not None
    return is_cut or any(event.data_size is not None for event in record.events or ())


def _has_varying_items(step: Step) -> bool:
    """Whether iteration N may get another item in each run. With a list written in the flow, it gets the same."""
    return step.is_loop and not isinstance(step.for_each, list)


_KEYS_BESIDE_THE_REQUEST = ("ws", "call", "flow", "with", "vars", "forEach")
# Up to this many secrets, searching for each is quicker than masking the text.
_FEW_SECRETS = 50


def _request_hash(call_chain: Iterable[tuple[Flow, Step]], inputs: str, secrets: Secrets) -> str:
    """Changes when the request is edited. `call_chain` ends with the step, and `inputs` is all else that decides it."""
    texts = [inputs]
    for flow, step in call_chain:
        nodes = [block.node for block in (step.request, flow.written.http) if block]
        nodes += map(step.node.value.get, _KEYS_BESIDE_THE_REQUEST)
        if flow.written.vars:
            read = {name.partition(".")[0] for name in flow.step_variables[step.name]}
            nodes += [node for name, node in flow.written.node.value["vars"].value.items() if name in read]
        for node in filter(None, nodes):
            _add_written(node, texts)
    # A hash of the unmasked text would help to guess a password that is written in the flow.
    text, known = "\n".join(texts), secrets.known()
    if len(known) > _FEW_SECRETS or any(map(text.__contains__, known)):
        text = mask_text(text, secrets)
    return f"{zlib.crc32(text.encode('utf-8', 'surrogatepass')):08x}"


def _add_written(node: Node, texts: list[str]) -> None:
    """Layout, comments and the order of keys make no difference."""
    value = node.value
    if type(value) is str:
        texts.append(value)
    elif type(value) is dict:
        for key in sorted(value):
            if key != "timeoutMs":
                texts.append(key)
                if type(member := value[key].value) is str:
                    texts.append(member)
                else:
                    _add_written(value[key], texts)
    elif type(value) is list:
        for item in value:
            texts.append("-")
            _add_written(item, texts)
    else:
        texts.append(f"={value}")
