"""Starts `klaus run` for the browser, one run at a time, and asks it what pytest would run."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from pytest_klaus.base.values import compact, parse_line
from pytest_klaus.model.run_ids import run_id_for
from pytest_klaus.ui.run_request import RunReply, RunRequest
from pytest_klaus.ui.stores import Stores

_OUTPUT_BYTES = 20_000
_COLLECTING_SECONDS = 60

if sys.platform == "win32":
    _STOP, _CREATION_FLAGS = signal.CTRL_BREAK_EVENT, subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _STOP, _CREATION_FLAGS = signal.SIGTERM, 0


class OneFlow(NamedTuple):
    path: Path
    name: str


class RunProcess:
    """One `klaus run`. Without a `run_id` it only collects; without a `flow` it selects what plain pytest would."""

    def __init__(self, run_id: str | None, flow: OneFlow | None, env: str | None) -> None:
        self.run_id = run_id
        self.flow = flow
        self.env = env
        self.was_stopped = False
        self.output = ""
        self.reply = RunReply()
        # Set last: other threads take it to mean that `output` and `reply` are complete.
        self.exit_code: int | None = None
        self._popen: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Signals only once, since a second signal would skip the flows' cleanup steps."""
        with self._lock:
            if self.exit_code is None and not self.was_stopped:
                self.was_stopped = True
                if self._popen:
                    self._popen.send_signal(_STOP)

    def run(self, folder: Path, timeout: float | None = None) -> None:
        try:
            # A file, not a pipe: a server that a fixture leaves running would hold a pipe open.
            with tempfile.TemporaryDirectory(prefix="klaus-") as scratch, tempfile.TemporaryFile() as output:
                reply_file = Path(scratch, "reply.json")
                code = self._wait(self._start(folder, reply_file, output.fileno()), timeout)
                output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
                self.output += output.read().decode("utf-8", "replace").replace("\r\n", "\n")
                # There is no reply if pytest could not start.
                with suppress(FileNotFoundError, ValueError):
                    self.reply = msgspec.convert(parse_line(reply_file.read_bytes()), RunReply)
        except OSError as error:
            code, self.output = 1, f"cannot start klaus run: {error.strerror}"
        self.exit_code = code

    def _start(self, folder: Path, reply_file: Path, output: int) -> "subprocess.Popen[bytes]":
        request = RunRequest(str(reply_file), self.run_id, self.flow.name if self.flow else None)
        arguments = ["--text", f"--for-ui={compact(request)}"]
        arguments += [*([f"--env={self.env}"] if self.env else []), *([str(self.flow.path)] if self.flow else [])]
        variables = os.environ | {"KLAUS_RUN_ID": self.run_id or "", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
        with self._lock:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "pytest_klaus", "run", *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Apart from the terminal, whose Ctrl-C would be a second signal after Stop.
                creationflags=_CREATION_FLAGS,
                start_new_session=True,
            )
            if self.was_stopped:
                self._popen.send_signal(_STOP)
            return self._popen

    def _wait(self, popen: "subprocess.Popen[bytes]", timeout: float | None) -> int:
        try:
            return popen.wait(timeout)
        except subprocess.TimeoutExpired:
            self.output = f"pytest had not collected its tests after {timeout} seconds\n"
            popen.kill()
            return popen.wait()


class RunProcesses:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores
        self.by_run_id: dict[str, RunProcess] = {}
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def folder(self) -> Path:
        return self._stores.own.parent

    @property
    def can_start(self) -> bool:
        """Runs write to the project's own history, so they would never appear in one opened with --dir."""
        return self._stores.shown.resolve() == self._stores.own.resolve()

    def states(self) -> list[tuple[int | None, bool]]:
        return [(process.exit_code, process.was_stopped) for process in list(self.by_run_id.values())]

    def running(self) -> RunProcess | None:
        return next((process for process in list(self.by_run_id.values()) if process.exit_code is None), None)

    def collect(self, env: str | None) -> RunProcess:
        """Blocks until pytest has collected the flows."""
        process = RunProcess(None, None, env)
        process.run(self.folder, _COLLECTING_SECONDS)
        return process

    def start(self, flow: OneFlow | None, env: str | None) -> RunProcess | None:
        """None if a different run is under way. A repeated request, as from a double click, gets the running one."""
        with self._lock:
            if running := self.running():
                return running if (running.flow, running.env) == (flow, env) else None
            run_id = run_id_for(None)
            process = self.by_run_id[run_id] = RunProcess(run_id, flow, env)
            self._thread = threading.Thread(target=process.run, args=[self.folder], daemon=True)
            self._thread.start()
        return process

    def stop_and_wait(self) -> None:
        if (running := self.running()) and self._thread:
            running.stop()
            self._thread.join()
