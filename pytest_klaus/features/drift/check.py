"""Compares the shape of each passing step's response with its shape in earlier passing runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from pytest_klaus.base.values import compact, dump_json, json_copy
from pytest_klaus.engine.attempt import Attempt
from pytest_klaus.engine.checks.results import result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.execution import Shaped, StepResult
from pytest_klaus.features.drift.changes import shape_changes
from pytest_klaus.features.drift.request_hashes import request_hash
from pytest_klaus.features.drift.shapes import AnswerShape, answer_shape, merged
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.model.identity import WHOLE_LOOP, FlowId, StepId, flow_id, without_loop_numbers
from pytest_klaus.model.records import StepRecord
from pytest_klaus.model.run_records import Drift

# Takes a step and the hashes of its request and its shape. Gives its past shapes, newest first, or None
# if the latest has the same hash.
ShapeLookup = Callable[[StepId, str, str | None], list[AnswerShape] | None]

_MAX_STORED_SHAPE_BYTES = 2**14
_MAX_ASSERTIONS = 20
_TO_ACCEPT = "if that is right, one run with --klaus-drift=warn accepts it"


class DriftChecks:
    """For one execution of a flow. `caller` names the Python test that runs it, if one does."""

    def __init__(self, past: ShapeLookup, caller: str | None, context: Context, *, fails: bool) -> None:
        self._past = past
        self._context = context
        self._fails = fails
        self._flow: FlowId | None = None
        # Calls from Python are told apart by their test, since their variables often hold fresh ids.
        self._inputs = compact(context.case.row) if caller is None else caller
        # By step, with its callers: the hash of its request, and whether it is compared only when its loop ends.
        self._steps: dict[tuple[str, ...], tuple[str, bool]] = {}
        # One object for each distinct shape, so that a long loop does not keep thousands of copies.
        self._shapes: dict[str, AnswerShape] = {}

    def check(self, record: StepRecord, attempt: Attempt, callers: Sequence[str]) -> Shaped | None:
        """`record` is masked and whole. If drift fails the step, `attempt` is given the failed assertions."""
        if record.status != "passed" or (shape := answer_shape(record)) is None:
            return None
        if (known := self._steps.get(names := (*callers, attempt.step.name))) is None:
            way = self._way(callers, attempt.step)
            is_in_loop = (bool(callers) or attempt.step.is_loop) and any(_has_varying_items(step) for _, step in way)
            known = self._steps[names] = request_hash(way, self._inputs, self._context.secrets.declared), is_in_loop
        shaped = Shaped(self._shapes.setdefault(shape_hash := shape.hash(), shape), shape_hash, known[0])
        if not known[1]:
            self._flow = self._flow or flow_id(record)
            step = StepId(self._flow, record.step, record.loop)
            if (past := self._past(step, shaped.request_hash, shape_hash)) is not None:
                self._judge(shaped, shape, step, past, attempt)
        return shaped

    def check_loop(self, step: Step, callers: Sequence[str], results: Iterable[StepResult]) -> Iterator[Attempt]:
        """Compares a finished loop's iterations. Gives a failed attempt for each step in it that fails by drift.

        An iteration may get another item in each run, so all are compared together, like a list's items.
        """
        way = [step for _, step in self._way(callers, step)]
        if not _has_varying_items(step) or any(map(_has_varying_items, way[:-1])):
            return
        by_name: dict[str, list[StepResult]] = {}
        for found in results:
            by_name.setdefault(without_loop_numbers(found.id.step), []).append(found)
        for name, iterations in by_name.items():
            shaped = [found.shaped for found in iterations if found.shaped]
            if shaped and not any(found.status == "failed" for found in iterations):
                together = merged(list({one.shape_hash: one.shape for one in shaped}.values()))
                past = self._past(StepId(iterations[0].id.flow, name, WHOLE_LOOP), shaped[-1].request_hash, None)
                attempt = Attempt(replace(way[0], name=name, retry=None), self._context)
                self._judge(shaped[-1], together, StepId(iterations[0].id.flow, name), past, attempt)
                if attempt.results:
                    yield attempt

    def _way(self, callers: Sequence[str], step: Step) -> list[tuple[Flow, Step]]:
        flow, way = self._context.case.flow, []
        for name in callers:
            way.append((flow, next(caller for caller in flow.steps if caller.name == name)))
            flow = flow.inner[name]
        return [*way, (flow, step)]

    def _judge(
        self, shaped: Shaped, shape: AnswerShape, step: StepId, past: list[AnswerShape] | None, attempt: Attempt
    ) -> None:
        if not past:
            shaped.is_uncompared = self._fails and past is not None
            return
        changes = shape_changes(shape, past)
        shaped.drift = [Drift(step.step, *change, loop=step.loop, failed=self._fails) for change in changes]
        for found in shaped.drift[:_MAX_ASSERTIONS] if self._fails else ():
            advice = "" if attempt.status == "failed" else f"; {_TO_ACCEPT}"
            message = f"drift: {found.path}: {found.in_words}{advice}"
            attempt.results.append(result(attempt.step, "name", "drift", False, found.before, found.after, message))

    def stamp(self, record: StepRecord, shaped: Shaped) -> None:
        """Gives the stored record its hashes and, if part of the answer was left out, the shape itself."""
        record.shape_hash, record.request_hash = shaped.shape_hash, shaped.request_hash
        is_cut = record.response is not None and record.response.body_size is not None
        is_cut = is_cut or any(event.data_size is not None for event in record.events or ())
        if is_cut and len(dump_json(shaped.shape)) <= _MAX_STORED_SHAPE_BYTES:
            record.shape = json_copy(shaped.shape)


def _has_varying_items(step: Step) -> bool:
    """Whether iteration N may get another item in each run. With a list written in the flow, it gets the same."""
    return step.is_loop and not isinstance(step.for_each, list)
