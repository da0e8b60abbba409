"""One run on a terminal: as it happens, or from history."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from pytest_klaus.base.values import as_text, counted
from pytest_klaus.features.drift.text import change_lines, changes_heading, drift_heading, drift_lines, drift_text
from pytest_klaus.history.progress import Progress
from pytest_klaus.history.stored_run import StoredFlow
from pytest_klaus.model.identity import distinct_titles, flow_id, step_id, without_loop_numbers
from pytest_klaus.model.outcomes import FlowOutcome, RunOutcome
from pytest_klaus.model.records import StepRecord, worst
from pytest_klaus.model.run_records import Drift
from pytest_klaus.model.runs import Run
from pytest_klaus.render.exchange import (
    DisplayLimits,
    capture_lines,
    in_written_order,
    labelled,
    request_lines,
    response_lines,
    traceback_lines,
)
from pytest_klaus.render.failure import flow_text
from pytest_klaus.render.problems import flows_text, problem_lines, progress_lines
from pytest_klaus.render.tables import STYLES, status_text
from pytest_klaus.render.text import clipped, counts_text, duration, local_time, printable, short_commit

_BRIEF = DisplayLimits(headers=0, body_lines=6, items=4, width=100)
_FULL = DisplayLimits(headers=200, body_lines=2000, items=1000, width=20_000)
_NAME_WIDTH = 28
_BRIEF_ASSERTIONS = 10


def flow_line(flow: FlowOutcome) -> Text:
    record = flow.record
    detail = f"{counted(len(flow.steps), 'step')}, {duration(record.duration_ms)}" if flow.steps else flow.remark
    detail = "expected to fail" if record.expected_to_fail else clipped(detail.partition("\n")[0], 100)
    title = printable(flow_id(record).title)
    line = Text.assemble(status_text(record.verdict, 8), title, (f"  {printable(record.file or '')}, {detail}", "dim"))
    if count := sum(step.cause == "unchecked" for step in flow.steps):
        line.append(f"; {counted(count, 'step')} skipped as not fully checked", STYLES["skipped"])
    return line


def failure_parts(outcome: RunOutcome) -> Iterator[Text]:
    titles = distinct_titles(flow_id(flow.record) for flow in outcome.flows)
    for flow in outcome.flows:
        if flow.record.went_wrong and not flow.record.expected_to_fail:
            yield Text(f"\n--- {printable(titles[flow_id(flow.record)])} ---", STYLES[flow.record.status])
            yield Text(flow_text(flow))


def run_heading(run: Run) -> Text:
    facts = [local_time(run.started_at), *([f"env {clipped(run.env, 80)}"] if run.env else [])]
    facts += [f"commit {short_commit(run.git)}"] if run.git else []
    return Text.assemble(status_text(run.status), f"  {', '.join(facts)}")


def stored_run_parts(run: Run, flows: Iterable[StoredFlow], progress: Progress, *, in_full: bool) -> Iterator[Text]:
    yield Text.assemble((f"run {clipped(run.run_id, 80)}", "bold"), "\n", run_heading(run))
    steps = counted(run.counts.total(), run.step_noun) + (f" ({counts_text(run.counts)})" if run.counts else "")
    yield Text(f"{flows_text(run)}, {steps} in {duration(run.duration_ms)}")
    if note := run.missing_lines_note:
        yield Text(printable(note), "yellow")
    if run.problems:
        yield Text("\nproblems", "bold")
        yield from (Text(f"  {line}", STYLES["error"]) for line in problem_lines(run))
    yield from (Text(line, "yellow") for line in progress_lines(run, progress))
    if run.drift:
        yield Text(f"\n{drift_heading(run)}", "bold")
        yield from (Text(line, "yellow") for line in drift_lines(run))
    if run.changes:
        yield Text(f"\n{changes_heading(run)}", "bold")
        yield from (Text(line, "yellow") for line in change_lines(run))
    for flow in flows:
        yield _flow_heading(flow)
        last_passes = {without_loop_numbers(entry.step): entry for entry in flow.steps if entry.status == "passed"}
        for entry in flow.steps:
            yield _step_line(record := entry.record())
            yield from _drift_warnings("drift", flow.drift_of(entry))
            if last_passes.get(without_loop_numbers(entry.step)) is entry:
                yield from _drift_warnings("drift of the loop as a whole", flow.drift_of_loop(entry))
            if in_full or (record.went_wrong and entry.verdict != "skipped"):
                yield from _details(record, in_full=in_full)
        if flow.missing:
            yield Text(f"  {counted(flow.missing, 'step')} missing from history", "yellow")


def _drift_warnings(label: str, found: list[Drift]) -> Iterator[Text]:
    """Drift that failed a step is among its assertions."""
    return (Text(f"{'':10}{label}: {drift_text(drift)}", "yellow") for drift in found if not drift.failed)


def _flow_heading(flow: StoredFlow) -> Text:
    """Includes the flow's status only if it differs from that of its worst step, or if steps are missing."""
    counts, facts = flow.execution.totals, ", ".join(filter(None, [flow.file_note, flow.try_note]))
    heading = Text.assemble("\n", (printable(flow.title), "bold"), (f"  {printable(facts)}".rstrip(), "dim"))
    if not counts or flow.missing or flow.status != worst(set(counts)):
        remark = f": {clipped(flow.remark, 300)}" if flow.remark else ""
        heading += Text.assemble("  ", status_text(flow.status), (remark, "dim"))
    return heading


def _step_line(record: StepRecord) -> Text:
    detail = record.skip_reason or ""
    if request := record.request:
        answer = record.response.status if record.response else "---"
        detail = f"{duration(record.duration_ms):>7}  {answer}  {request.method} {request.url}"
    name = Text(clipped(step_id(record).title, 80))
    name.pad_right(max(_NAME_WIDTH - name.cell_len, 0) if detail else 0)
    status = "raised" if record.cause == "expected" else record.status
    return Text.assemble("  ", status_text(status, 8), name, (f" {clipped(detail, 160)}".rstrip(), "dim"))


def _details(record: StepRecord, *, in_full: bool) -> Iterator[Text]:
    indent = " " * 8
    if record.error is not None:
        yield Text(f"{indent}  {clipped(as_text(record.error), 1000)}", STYLES["error"])
    if record.response is None and (record.attempts or 1) > 1:
        yield Text(f"{indent}  after {counted(record.attempts or 1, 'attempt')}", "dim")
    results = [result for result in in_written_order(record.assertions) if in_full or not result.ok]
    for result in results if in_full else results[:_BRIEF_ASSERTIONS]:
        words = clipped(result.message or result.kind, 400)
        yield Text(f"{indent}  {'ok ' if result.ok else ''}{words}", "green" if result.ok else "red")
    lines = labelled("request", request_lines(record, _FULL)) if in_full else []
    lines += labelled("response", response_lines(record, _FULL) if in_full else response_lines(record, _BRIEF, ()))
    lines += labelled("captures", capture_lines(record, _FULL)) if in_full else []
    lines += (f"  {line}" for line in traceback_lines(record.traceback, in_full=in_full))
    yield from (Text(indent + line) for line in lines)
