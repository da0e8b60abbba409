"""The failure text: all that a reader of a CI log needs, in about thirty lines."""

import difflib
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_klaus.base.errors import Place
from pytest_klaus.base.values import as_text, compact, counted, indented
from pytest_klaus.model.identity import FlowId, step_id
from pytest_klaus.model.outcomes import FlowOutcome
from pytest_klaus.model.records import RecordedAssertion, StepRecord
from pytest_klaus.model.size_limits import uncut
from pytest_klaus.render.changes import from_first_difference, last_pass_lines
from pytest_klaus.render.curl import curl_lines
from pytest_klaus.render.exchange import DisplayLimits, labelled, request_lines, response_lines, traceback_lines
from pytest_klaus.render.problems import location, source_lines
from pytest_klaus.render.text import clipped, printable, printable_lines, shown_value

if TYPE_CHECKING:
    from pytest_klaus.history.baselines import LastPass

_LIMITS = DisplayLimits(headers=5, body_lines=8, items=6, width=110)
_ASSERTIONS = 6
_DIFF_LINES = 10
_MAX_DIFFED_CHARACTERS = 50_000
_CURL_CHARACTERS = 1500
_STEPS_IN_FULL = 3
_TELLING_HEADERS = ("content-type", "location", "www-authenticate", "retry-after", "allow", "x-request-id")


def headline(record: StepRecord) -> str:
    """One line on why a step did not pass."""
    if record.status == "skipped":
        return clipped(record.skip_reason or "", 200)
    if record.error is not None:
        return clipped(as_text(record.error), 400)
    messages = [_words(uncut(result)) for result in sorted(record.assertions, key=_is_consequence) if not result.ok]
    return (
        clipped(messages[0], 300) + (f" (and {len(messages) - 1:,} more)" if messages[1:] else "") if messages else ""
    )


def _words(result: RecordedAssertion) -> str:
    """The message. For a `call`, only its first line: the traceback has the rest of pytest's explanation."""
    return (result.message or "").partition("\n")[0] if result.kind == "call" else result.message or ""


def _is_consequence(result: RecordedAssertion) -> bool:
    """A sort key: a failed `expect`, `until` or `abortIf` comes first, since it causes the other failures."""
    return result.kind not in ("expect", "until", "abortIf")


def step_text(
    record: StepRecord, step_place: Place, assertion_places: list[Place], base: Path, last_pass: "LastPass | None"
) -> str:
    verb = "failed" if record.status == "failed" else "ended in an error"
    noun = "request" if record.source else "step"
    lines = [f'{noun} "{clipped(step_id(record).title, 200)}" {verb} at {location(step_place, base)}', ""]
    if record.error is not None:
        lines += [f"  {clipped(record.error, 1000)}", *source_lines(step_place, with_caret=False)]
    failed = [uncut(result) for result in record.assertions if not result.ok]
    shown = sorted(zip(failed, assertion_places, strict=True), key=lambda pair: _is_consequence(pair[0]))
    for place, at_place in groupby(shown[:_ASSERTIONS], key=lambda pair: pair[1]):
        lines += _assertion_lines([result for result, _ in at_place], place, base)
    if len(failed) > _ASSERTIONS:
        lines.append(f"  ... and {counted(len(failed) - _ASSERTIONS, 'more failed assertion')}")
    if record.request:
        lines += ["", *exchange_lines(record, with_curl=not record.source)]
    if record.traceback:
        lines += ["", *(f"  {line}" for line in traceback_lines(record.traceback))]
    if last_pass:
        lines += ["", *last_pass_lines(last_pass, has_response=record.response is not None)]
    return "\n".join(lines)


def repeated_error_text(record: StepRecord, step_place: Place, base: Path, first: FlowId) -> str:
    """One line that points to `first`. When a server is down, every flow has the same error."""
    step = f'step "{clipped(step_id(record).title, 200)}" at {location(step_place, base)}'
    return f'{step}: {headline(record)}, as explained for "{clipped(first.title, 100)}"'


def _assertion_lines(results: list[RecordedAssertion], place: Place, base: Path) -> list[str]:
    lines = [f"  {location(place, base)}: {clipped(_words(result), 300)}" for result in results]
    lines += source_lines(place, with_caret=False)
    if results[0].kind.endswith(".equals"):
        lines += (f"        {line}" for line in _contrast(results[0].expected, results[0].actual))
    return lines


def _contrast(expected: Any, actual: Any) -> list[str]:
    """A diff of two structures or two long texts, which the one-line message cannot show."""
    if isinstance(expected, str) and isinstance(actual, str) and max(len(expected), len(actual)) > 100:
        wanted, found = from_first_difference(expected, actual)
        return [f"- expected {shown_value(wanted, 90)}", f"+ actual   {shown_value(found, 90)}"]
    if not (isinstance(expected, dict | list) and isinstance(actual, dict | list)):
        return []
    if len(compact(expected)) + len(compact(actual)) > _MAX_DIFFED_CHARACTERS:
        return [f"- expected {shown_value(expected, 200)}", f"+ actual   {shown_value(actual, 200)}"]
    sides = (indented(side, sort_keys=True).split("\n") for side in (expected, actual))
    old, new = ([line.removesuffix(",") for line in side] for side in sides)
    diff = [line if line[0] != "@" else " ..." for line in list(difflib.unified_diff(old, new, n=1))[3:]]
    more = [f"... {counted(len(diff) - _DIFF_LINES, 'more line')}"] if len(diff) > _DIFF_LINES else []
    return ["- expected, + actual", *(clipped(line, _LIMITS.width) for line in diff[:_DIFF_LINES]), *more]


def exchange_lines(record: StepRecord, *, with_curl: bool) -> list[str]:
    lines = labelled("request", request_lines(record, _LIMITS._replace(body_lines=4)))
    lines += labelled("response", response_lines(record, _LIMITS, _TELLING_HEADERS))
    command = curl_lines(record)[-1] if with_curl else "#"
    if len(command) > _CURL_CHARACTERS and record.replayed:
        return lines
    if len(command) > _CURL_CHARACTERS:
        return lines + labelled("repeat", [f"klaus history export {record.run_id[:8]} --format curl"])
    return lines if command.startswith("#") else lines + labelled("repeat", [command])


def flow_headline(flow: FlowOutcome) -> str:
    first = next((step for step in flow.steps if step.went_wrong), None)
    return (
        f'step "{clipped(first.name, 100)}": {first.headline}' if first else printable(flow.remark.partition("\n")[0])
    )


def needed_flow_text(flow: FlowOutcome, *, in_full: bool) -> str:
    return f'in the flow "{printable(flow.record.flow)}", {flow_text(flow) if in_full else flow_headline(flow)}'


def flow_text(flow: FlowOutcome) -> str:
    wrong = [step for step in flow.steps if step.went_wrong]
    blocks = [printable_lines(flow.remark)] if flow.remark else []
    blocks += [f"row {flow.record.iteration}: {shown_value(flow.row, 500)}"] if flow.row else []
    blocks += [step.text for step in wrong[:_STEPS_IN_FULL]]
    if others := wrong[_STEPS_IN_FULL:]:
        blocks.append(
            "\n".join(
                f'step "{clipped(step.name, 100)}" ({printable(flow.record.file or "")}:{step.line}): {step.headline}'
                for step in others
            )
        )
    skipped = [step.name for step in flow.steps if step.cause == "earlier"]
    if skipped:
        blocks.append(f"skipped because of it: {clipped(', '.join(skipped), 400)}")
    return "\n\n".join(blocks)
