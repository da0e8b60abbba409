"""A step's exchange and captures, for --klaus-show."""

from pytest_klaus.model.identity import step_id
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.exchange import DisplayLimits, capture_lines, labelled, request_lines, response_lines
from pytest_klaus.render.text import clipped

_LIMITS = DisplayLimits(headers=50, body_lines=200, items=100, width=400)


def step_in_full(record: StepRecord) -> str:
    reason = f" ({clipped(record.skip_reason, 200)})" if record.skip_reason else ""
    lines = [f'step "{clipped(step_id(record).title, 200)}": {record.status}{reason}']
    lines += labelled("request", request_lines(record, _LIMITS))
    lines += labelled("response", response_lines(record, _LIMITS))
    return "\n".join(lines + labelled("captures", capture_lines(record, _LIMITS)))
