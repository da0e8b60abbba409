"""Starts `klaus run` for the browser, one run at a time."""

import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from pytest_klaus.history.store import nearest_store
from pytest_klaus.run_ids import run_id_for

_OUTPUT_BYTES = 20_000


@dataclass
class Launch:
    run_id: str
    exit_code: int | None = None
    output: str = ""


class Launcher:
    def __init__(self, store: Path) -> None:
        # A run writes history where it starts, so one started for any other store would never show up.
        self.can_start = store.resolve() == nearest_store(Path.cwd()).resolve()
        self.folder = nearest_store(Path.cwd()).parent if self.can_start else Path.cwd()
        self.launches: dict[str, Launch] = {}
        self._lock = threading.Lock()

    def states(self) -> list[int | None]:
        return [launch.exit_code for launch in list(self.launches.values())]

    def running(self) -> Launch | None:
        return next((launch for launch in list(self.launches.values()) if launch.exit_code is None), None)

    def start(self, flows: list[Path], env: str | None) -> Launch | None:
        """None if a run is under way."""
        with self._lock:
            if self.running():
                return None
            launch = Launch(run_id_for(None))
            self.launches[launch.run_id] = launch
        arguments = [*([f"--env={env}"] if env else []), *map(str, flows)]
        threading.Thread(target=self._run, args=(launch, arguments), daemon=True).start()
        return launch

    def _run(self, launch: Launch, arguments: list[str]) -> None:
        variables = os.environ | {"KLAUS_RUN_ID": launch.run_id, "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
        try:
            # A file, not a pipe: a server that a fixture leaves running would hold a pipe open.
            with tempfile.TemporaryFile() as output:
                code = subprocess.call(
                    [sys.executable, "-P", "-m", "pytest_klaus", "run", "--text", *arguments],
                    cwd=self.folder,
                    env=variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
                output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
                launch.output = output.read().decode("utf-8", "replace").replace("\r\n", "\n")
        except OSError as error:
            code, launch.output = 1, f"cannot start klaus run: {error.strerror}"
        launch.exit_code = code
