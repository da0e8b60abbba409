"""Starts `klaus run` for the browser, one run at a time, and asks it what pytest would run."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from pytest_klaus.flow.outside_pytest import project_folder
from pytest_klaus.history.store import FOLDER, nearest_store
from pytest_klaus.run_ids import run_id_for
from pytest_klaus.ui.orders import Answer, Order
from pytest_klaus.values import compact, parse_line

_OUTPUT_BYTES = 20_000
_COLLECTING_SECONDS = 60

if sys.platform == "win32":
    _STOP, _CREATION_FLAGS = signal.CTRL_BREAK_EVENT, subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _STOP, _CREATION_FLAGS = signal.SIGTERM, 0


def own_store(working_folder: Path) -> Path:
    """The nearest history or, if there is none yet, the one that pytest will write from the project's folder."""
    nearest = nearest_store(working_folder)
    return nearest if nearest.is_dir() else project_folder(working_folder) / FOLDER


class Launch:
    """One process. Without a `run_id` it only collects; without a `flow` it takes what pytest takes by itself."""

    def __init__(self, run_id: str | None, flow: Path | None, env: str | None) -> None:
        self.run_id = run_id
        self.flow = flow
        self.env = env
        self.was_stopped = False
        self.output = ""
        self.answer = Answer()
        # Set last, once the output and the answer are there.
        self.exit_code: int | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Only once, since a second signal would give up the cleanup."""
        with self._lock:
            if self.exit_code is None and not self.was_stopped:
                self.was_stopped = True
                if self._process:
                    self._process.send_signal(_STOP)

    def carry_out(self, folder: Path, timeout: float | None = None) -> None:
        try:
            # A file, not a pipe: a server that a fixture leaves running would hold a pipe open.
            with tempfile.TemporaryDirectory(prefix="klaus-") as scratch, tempfile.TemporaryFile() as output:
                answer_file = Path(scratch, "answer.json")
                code = self._wait(self._start(folder, answer_file, output.fileno()), timeout)
                output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
                self.output += output.read().decode("utf-8", "replace").replace("\r\n", "\n")
                # There is none if pytest could not start.
                with suppress(FileNotFoundError, ValueError):
                    self.answer = msgspec.convert(parse_line(answer_file.read_bytes()), Answer)
        except OSError as error:
            code, self.output = 1, f"cannot start klaus run: {error.strerror}"
        self.exit_code = code

    def _start(self, folder: Path, answer_file: Path, output: int) -> "subprocess.Popen[bytes]":
        arguments = ["--text", f"--for-ui={compact(Order(str(answer_file), self.run_id))}"]
        arguments += [*([f"--env={self.env}"] if self.env else []), *([str(self.flow)] if self.flow else [])]
        variables = os.environ | {"KLAUS_RUN_ID": self.run_id or "", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
        with self._lock:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pytest_klaus", "run", *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                creationflags=_CREATION_FLAGS,
            )
            if self.was_stopped:
                self._process.send_signal(_STOP)
            return self._process

    def _wait(self, process: "subprocess.Popen[bytes]", timeout: float | None) -> int:
        try:
            return process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.output = f"pytest had not collected its tests after {timeout} seconds\n"
            process.kill()
            return process.wait()


class Launcher:
    def __init__(self, store: Path, own: Path) -> None:
        # A run writes history where it starts, so one started for any other store would never show up.
        self.can_start = store.resolve() == own.resolve()
        self.folder = own.parent
        self.launches: dict[str, Launch] = {}
        self._lock = threading.Lock()

    def states(self) -> list[tuple[int | None, bool]]:
        return [(launch.exit_code, launch.was_stopped) for launch in list(self.launches.values())]

    def running(self) -> Launch | None:
        return next((launch for launch in list(self.launches.values()) if launch.exit_code is None), None)

    def collect(self, env: str | None) -> Launch:
        """Returns once it has ended."""
        launch = Launch(None, None, env)
        launch.carry_out(self.folder, _COLLECTING_SECONDS)
        return launch

    def start(self, flow: Path | None, env: str | None) -> Launch | None:
        """None if another run is under way. Asking again for the same one, as a double click does, gives that."""
        with self._lock:
            if running := self.running():
                return running if (running.flow, running.env) == (flow, env) else None
            run_id = run_id_for(None)
            launch = self.launches[run_id] = Launch(run_id, flow, env)
        threading.Thread(target=launch.carry_out, args=[self.folder], daemon=True).start()
        return launch
