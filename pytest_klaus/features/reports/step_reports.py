"""JUnit and TAP, with one case per step."""

import json
from collections import Counter
from typing import Any, NamedTuple

from pytest_klaus.model.identity import distinct_titles, flow_id
from pytest_klaus.model.outcomes import FlowOutcome, RunOutcome, StepOutcome
from pytest_klaus.model.records import timestamp
from pytest_klaus.render.text import printable, printable_lines

_JUNIT_TAGS = {"failed": "failure", "error": "error", "skipped": "skipped"}


class _Suite(NamedTuple):
    title: str
    file: str
    duration_ms: float
    cases: list[StepOutcome]


def _suites(outcome: RunOutcome) -> list[_Suite]:
    """One for each flow, and one for each problem that belongs to no flow. No two have the same title."""
    titles = distinct_titles(flow_id(flow.record) for flow in outcome.flows)
    suites = [
        _Suite(titles[flow_id(flow.record)], flow.record.file or "", flow.record.duration_ms, _cases(flow))
        for flow in outcome.flows
    ]
    for problem in outcome.run.problems_outside_flows:
        case = _whole("(load)" if problem.file else "(run)", "error", problem.message)
        suites.append(_Suite(problem.file or "klaus", problem.file or "", 0, [case]))
    suites += (_Suite("klaus", "", 0, [_whole("(run)", "failed", found.message)]) for found in outcome.run.shortfalls)
    seen: Counter[str] = Counter()
    for index, suite in enumerate(suites):
        seen[suite.title] += 1
        if seen[suite.title] > 1:
            suites[index] = suite._replace(title=f"{suite.title} ({seen[suite.title]})")
    return suites


def _whole(name: str, status: Any, text: str) -> StepOutcome:
    return StepOutcome(name, status, 0, 0, text.partition("\n")[0], text)


def _cases(flow: FlowOutcome) -> list[StepOutcome]:
    """A case per step, plus a "(flow)" case if the steps do not show the flow's outcome, as when a fixture raised."""
    record, steps = flow.record, flow.steps
    if not steps or record.problem or (record.went_wrong and not any(step.went_wrong for step in steps)):
        steps = [*steps, _whole("(test)" if record.source else "(flow)", record.status, flow.remark)]
    if not record.expected_to_fail:
        return steps
    return [
        StepOutcome(step.name, "skipped", step.duration_ms, step.line, f"expected to fail: {step.headline}")
        if step.went_wrong
        else step
        for step in steps
    ]


def junit_report(outcome: RunOutcome) -> bytes:
    from xml.etree import ElementTree

    suites = _suites(outcome)
    root = ElementTree.Element("testsuites", name="klaus", time=_seconds(outcome.run.duration_ms))
    for suite in suites:
        title, file = printable(suite.title), printable(suite.file)
        element = ElementTree.SubElement(root, "testsuite", _totals(suite.cases), name=title, file=file)
        element.attrib |= {"time": _seconds(suite.duration_ms), "timestamp": timestamp(outcome.run.started_at)}
        if outcome.banners:
            properties = ElementTree.SubElement(element, "properties")
            for name, banner in outcome.banners.items():
                ElementTree.SubElement(properties, "property", name=name, value=banner)
        for step in suite.cases:
            case = ElementTree.SubElement(element, "testcase", classname=title, name=printable(step.name), file=file)
            case.attrib |= {"time": _seconds(step.duration_ms)} | ({"line": str(step.line)} if step.line else {})
            if step.status != "passed":
                verdict = ElementTree.SubElement(case, _JUNIT_TAGS[step.status], message=printable(step.headline))
                verdict.text = printable_lines(step.text)
    root.attrib |= _totals([step for suite in suites for step in suite.cases])
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(steps: list[StepOutcome]) -> dict[str, str]:
    counts = Counter(step.status for step in steps)
    totals = {"failures": counts["failed"], "errors": counts["error"], "skipped": counts["skipped"]}
    return {name: str(count) for name, count in ({"tests": len(steps)} | totals).items()}


def _seconds(milliseconds: float) -> str:
    return f"{milliseconds / 1000:.3f}"


def tap_report(outcome: RunOutcome) -> bytes:
    cases = [(suite, step) for suite in _suites(outcome) for step in suite.cases]
    lines = ["TAP version 13", f"1..{len(cases)}"]
    lines += (f"# {banner}" for banner in outcome.banners.values())
    for number, (suite, step) in enumerate(cases, 1):
        # An unescaped "# TODO" or "# SKIP" in a name would excuse a failure.
        title = printable(f"{suite.title} > {step.name}").replace("\\", "\\\\").replace("#", "\\#")
        skip = f" # SKIP {printable(step.headline)}" if step.status == "skipped" else ""
        lines.append(f"{'not ok' if step.went_wrong else 'ok'} {number} - {title}{skip}")
        if step.went_wrong:
            details = {"status": step.status, "message": step.headline, "at": f"{suite.file}:{step.line}"}
            lines += ["  ---", *(f"  {key}: {json.dumps(value)}" for key, value in details.items()), "  ..."]
    return "\n".join([*lines, ""]).encode()
