"""pytest-xdist: each worker has an execnet channel of its own to the controller's reporter.

Records do not ride on test reports, which every other plugin would count and which wait for a flow's end.
"""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from pytest_klaus.plugin.reporter import Reporter

if TYPE_CHECKING:
    from pytest_klaus.outcomes import FlowOutcome
    from pytest_klaus.records import StepRecord

_CHANNEL = pytest.StashKey[Any]()
_INPUT = "klaus"


def enlist(node: Any, run_id: str) -> None:
    """On the controller, for each worker."""
    channel = node.gateway.newchannel()
    channel.setcallback(partial(_receive, Reporter.of(node.config, run_id), node.gateway.id))
    node.workerinput[_INPUT] = run_id, channel


def join(config: Any) -> str | None:
    """On a worker. Returns the run's id, if the controller has this plugin too."""
    run_id, config.stash[_CHANNEL] = config.workerinput.pop(_INPUT, (None, None))
    return None if run_id is None else str(run_id)


def _receive(reporter: Reporter, worker: str, message: bytes) -> None:
    from msgspec import convert

    from pytest_klaus.outcomes import FlowOutcome
    from pytest_klaus.records import StepRecord
    from pytest_klaus.values import parse_line

    kind, content, detail = parse_line(message)
    if kind == "step":
        reporter.step_ended(convert(content, StepRecord), keep=detail)
    else:
        reporter.flow_ended(FlowOutcome.from_dict(content | {"key": f"{worker}|{content['key']}"}), position=detail)


class Relay:
    """Stands in for the reporter on a worker. It sends bytes, since execnet cannot carry a lone surrogate."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel

    def step_ended(self, record: "StepRecord", *, keep: bool) -> None:
        self._send("step", record, keep)

    def flow_ended(self, outcome: "FlowOutcome", *, position: int) -> None:
        self._send("flow", asdict(outcome), position)

    def _send(self, *message: object) -> None:
        from pytest_klaus.values import dump_json

        self._channel.send(dump_json(message))


def reporter_for(config: pytest.Config, run_id: str) -> Reporter | Relay:
    channel = config.stash.get(_CHANNEL, None)
    return Reporter.of(config, run_id) if channel is None else Relay(channel)
