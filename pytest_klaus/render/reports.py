"""A finished run for other programs: JUnit and TAP with one case per step, and the JSON of `klaus run`."""

import json
from collections import Counter
from collections.abc import Callable
from xml.etree import ElementTree

from pytest_klaus.outcomes import FlowOutcome, RunOutcome, StepOutcome, step_counts
from pytest_klaus.records import STATUSES, JsonObject
from pytest_klaus.render.text import printable, printable_lines

_JUNIT_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}


def _cases(flow: FlowOutcome) -> list[StepOutcome]:
    """The steps, and a case for the flow itself if they alone would not tell how it ended."""
    steps = flow.steps
    if not steps or (flow.went_wrong and not any(step.went_wrong for step in steps)):
        steps = [*steps, StepOutcome("(flow)", flow.status, 0, 0, flow.problem.partition("\n")[0], flow.problem)]
    if not flow.expected_to_fail:
        return steps
    return [
        StepOutcome(step.name, "skipped", step.duration_ms, step.line, f"expected to fail: {step.headline}")
        if step.went_wrong
        else step
        for step in steps
    ]


def junit_report(run: RunOutcome) -> bytes:
    root = ElementTree.Element("testsuites", name="klaus", time=_seconds(run.duration_ms))
    for flow in run.flows:
        title, file = printable(flow.title), printable(flow.file)
        suite = ElementTree.SubElement(root, "testsuite", _totals(_cases(flow)), name=title, file=file)
        suite.attrib |= {"time": _seconds(flow.duration_ms), "timestamp": run.started_at}
        for step in _cases(flow):
            attributes = {
                "classname": title,
                "name": printable(step.name),
                "file": file,
                "time": _seconds(step.duration_ms),
            }
            case = ElementTree.SubElement(
                suite, "testcase", attributes | ({"line": str(step.line)} if step.line else {})
            )
            if step.status != "passed":
                verdict = ElementTree.SubElement(case, _JUNIT_TAGS[step.status], message=printable(step.headline))
                verdict.text = printable_lines(step.text)
    root.attrib |= _totals([step for flow in run.flows for step in _cases(flow)])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(steps: list[StepOutcome]) -> dict[str, str]:
    counts = Counter(step.status for step in steps)
    totals = {
        "tests": len(steps),
        "failures": counts["failed"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    return {name: str(count) for name, count in totals.items()}


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"


def tap_report(run: RunOutcome) -> bytes:
    cases = [(flow, step) for flow in run.flows for step in _cases(flow)]
    lines = ["TAP version 13", f"1..{len(cases)}"]
    for number, (flow, step) in enumerate(cases, 1):
        # An unescaped "# TODO" or "# SKIP" in a name would excuse a failure.
        title = printable(f"{flow.title} > {step.name}").replace("\\", "\\\\").replace("#", "\\#")
        skip = f" # SKIP {printable(step.headline)}" if step.status == "skipped" else ""
        lines.append(f"{'not ok' if step.went_wrong else 'ok'} {number} - {title}{skip}")
        if step.went_wrong:
            details = {"status": step.status, "message": step.headline, "at": f"{flow.file}:{step.line}"}
            lines += ["  ---", *(f"  {key}: {json.dumps(value)}" for key, value in details.items()), "  ..."]
    return "\n".join([*lines, ""]).encode()


REPORTS: dict[str, Callable[[RunOutcome], bytes]] = {"junit": junit_report, "tap": tap_report}


def run_json(run: RunOutcome) -> JsonObject:
    counts = step_counts(run.flows)
    return {
        "version": 2,
        "runId": run.run_id,
        "startedAt": run.started_at,
        "durationMs": run.duration_ms,
        "status": run.status,
        "summary": {"flows": len(run.flows), "steps": counts.total()} | {status: counts[status] for status in STATUSES},
        "flows": [_flow_json(flow) for flow in run.flows],
    }


def _flow_json(flow: FlowOutcome) -> JsonObject:
    fields = {"name": flow.name, "file": flow.file, "status": flow.verdict, "durationMs": flow.duration_ms}
    optional = {"iteration": flow.iteration, "skipReason" if flow.status == "skipped" else "error": flow.problem}
    steps = [
        {"name": step.name, "status": step.status, "durationMs": step.duration_ms} | (step.record or {})
        for step in flow.steps
    ]
    return fields | {key: value for key, value in optional.items() if value} | {"steps": steps}
