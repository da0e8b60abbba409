"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR")
# The same small environment for every contender: requests scans all of it for proxies on each request.
ENVIRONMENT = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "SHOP_PASSWORD": "correct-horse-battery",
}


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s"


class Figure(NamedTuple):
    name: str
    value: float
    limit: float | None
    unit: str = "×"
    source: str = ""

    def row(self) -> str:
        value = f"{self.value:.2f}×" if self.unit == "×" else f"{self.value:.0f} {self.unit}"
        limit = "" if self.limit is None else f"{self.limit:g}{'' if self.unit == '×' else ' '}{self.unit}"
        missed = " (missed)" if self.limit is not None and self.value > self.limit else ""
        return f"| {self.name} | {value}{missed} | {limit} | {self.source} |"


def ratio(name: str, ours: Cost, other: Cost, limit: float | None) -> Figure:
    return Figure(name, ours.seconds / other.seconds, limit, source=f"{ours} against {other}")


@dataclass
class Command:
    """`expected` must be in its output, so that a run that did less than asked cannot pass for a quick one."""

    folder: Path
    arguments: list[str]
    expected: str
    variables: dict[str, str] = field(default_factory=dict)
    exit_code: int = 0

    def cost(self) -> Cost:
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            command, environment = [sys.executable, *self.arguments], ENVIRONMENT | self.variables
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read().decode("utf-8", "replace")
        if process.returncode != self.exit_code or self.expected not in text:
            sys.exit(f"{' '.join(self.arguments)} did not end well with {self.expected!r}:\n{text[-3000:]}")
        return Cost(seconds, usage.ru_maxrss * _MAXRSS_BYTES / 2**20)


@dataclass
class Stopwatch:
    rounds: int

    def compare(self, *commands: Command, times: int = 1) -> list[Cost]:
        """The quickest run of each. They take turns, so that a slow spell of the machine hits all."""
        rounds = [[command.cost() for command in commands] for _ in range(self.rounds * times)]
        return [min(costs) for costs in zip(*rounds, strict=True)]
