"""`--record`: writes a run's history lines, without credentials, to a folder that is meant for git."""

import os
import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pytest_klaus.base.files import replacing
from pytest_klaus.base.values import dump_json, parse_line
from pytest_klaus.compare.noise import is_noisy_header
from pytest_klaus.features.replay.recordings import RecordedRun, Recording, lasting_run_id
from pytest_klaus.history.spool import Spool
from pytest_klaus.history.store import ERRORS, HISTORY
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.identity import FlowId
from pytest_klaus.model.records import StepRecord, worst
from pytest_klaus.model.runs import Run

_WORTH = {"skipped": 0, "error": 1, "failed": 2, "passed": 3}
_MAX_NAME = 80
_EXPIRY = re.compile(r"(?i)expires=[^;]*?GMT|max-age=\d+")


class FolderWriter:
    """Only the process that reports the run has one."""

    def __init__(self, folder: Path) -> None:
        self.steps = Spool()
        self._folder = folder

    def write(self, run: Run, credentials: Secrets) -> tuple[int, list[FlowId]]:
        """Returns how many flows it recorded, and those whose earlier recording it kept. Raises OSError."""
        with closing(self.steps), self.steps.stored_run(run, Masker(credentials)) as stored:
            if self.steps.write_error:
                raise self.steps.write_error
            by_flow: dict[FlowId, list[Recording]] = {}
            for recording in filter(_is_worth_keeping, RecordedRun(stored).recordings):
                by_flow.setdefault(recording.id, []).append(recording)
            kept = []
            for flow, recordings in by_flow.items():
                lines = _lines(flow, recordings)
                if self._is_worse(flow, lines):
                    kept.append(flow)
                else:
                    self._replace(flow, lines)
            return len(by_flow) - len(kept), kept

    def _is_worse(self, flow: FlowId, records: list[StepRecord]) -> bool:
        """A server that is down, or a variable that is not set, must not cost a good recording."""
        paths = (self._folder / log / _file_name(flow) for log in (HISTORY, ERRORS))
        lines = (parse_line(line) for path in paths if path.exists() for line in path.read_bytes().split(b"\n"))
        old = {line.get("status", "passed") for line in lines if isinstance(line, dict)}
        return _WORTH[worst({record.status for record in records})] < _WORTH[worst(old)]

    def _replace(self, flow: FlowId, records: list[StepRecord]) -> None:
        """The flow's history file and its error file are both written in full before either is replaced."""
        stale = []
        with ExitStack() as files:
            for log in (HISTORY, ERRORS):
                path = self._folder / log / _file_name(flow)
                lines = [record for record in records if (record.status == "error") == (log == ERRORS)]
                old = path.read_bytes() if path.exists() else b""
                if not lines:
                    stale.append(path)
                elif (content := _content(lines, old)) != old:
                    (file := files.enter_context(replacing(path))).write(content)
                    file.flush()
        for path in stale:
            path.unlink(missing_ok=True)


def _is_worth_keeping(recording: Recording) -> bool:
    """An interrupted flow must not replace its earlier, complete recording."""
    outcome = recording.outcome
    if (
        outcome is None
        or outcome.source
        or recording.is_replaced
        or outcome.needed
        or outcome.unfinished
        or outcome.interrupted
    ):
        return False
    if any(entry.status == "error" and entry.record().cause == "interruption" for entry in recording.entries.values()):
        return False
    return outcome.status != "incomplete"


def _lines(flow: FlowId, recordings: list[Recording]) -> list[StepRecord]:
    """With a copy of the flows that it needed, so that recording another flow cannot change their answers."""
    # `git` would change every line with each commit. The other fields are for drift, which a replay does not check.
    left_out = dict.fromkeys(("git", "shape", "shape_hash", "request_hash", "values_hash", "route", "service"))
    return [
        replace(entry.record(), run_id=lasting_run_id(flow, number), **left_out)
        for number, own in enumerate(recordings)
        for recording in (*own.needed(), own)
        for entry in recording.entries.values()
    ]


def _file_name(flow: FlowId) -> str:
    """Readable words, then a hash that keeps names apart even on a file system that ignores case."""
    parts = (os.path.splitext(flow.file or flow.name)[0], flow.iteration, flow.env)
    words = re.findall(r"[A-Za-z0-9]+", " ".join(str(part) for part in parts if part))
    return "-".join([*filter(None, ["-".join(words)[-_MAX_NAME:].strip("-")]), lasting_run_id(flow, 0)[:8]]) + ".jsonl"


def _content(records: list[StepRecord], old: bytes) -> bytes:
    """Keeps an old line if only its times or noisy headers have changed, so that git shows real changes only."""
    kept = {_stable_part(parse_line(line)): line.rstrip(b"\r") for line in old.split(b"\n")}
    lines = (dump_json(record) for record in records)
    return b"".join(kept.get(_stable_part(parse_line(line)), line) + b"\n" for line in lines)


def _stable_part(line: Any) -> bytes:
    if not isinstance(line, dict):
        return b""
    line = {key: value for key, value in line.items() if key not in ("startedAt", "durationMs")}
    if isinstance(response := line.get("response"), dict) and isinstance(headers := response.get("headers"), dict):
        steady = {name: _steady_header(name, value) for name, value in headers.items()}
        line["response"] = response | {"headers": steady}
    return dump_json(line)


def _steady_header(name: str, value: Any) -> Any:
    if name == "set-cookie" and isinstance(value, str):
        return _EXPIRY.sub("", value)
    return "" if is_noisy_header(name) and name != "content-length" else value
