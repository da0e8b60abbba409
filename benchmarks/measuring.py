"""Times whole processes."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
_CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]
_KEPT_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR")
# The same small environment for every contender: requests scans all of it for proxies on each request.
ENVIRONMENT = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ} | {
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "SHOP_PASSWORD": "correct-horse-battery",
}


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    # If `seconds` is a median, the time of each round.
    rounds: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s"


def medians(rounds: Iterable[Iterable[Cost]]) -> list[Cost]:
    """Of each contender, from rounds in which each ran once."""
    return [
        Cost(median(c.seconds for c in costs), median(c.mebibytes for c in costs), tuple(c.seconds for c in costs))
        for costs in zip(*rounds, strict=True)
    ]


class Figure(NamedTuple):
    name: str
    value: float
    limit: float | None
    unit: str = "×"
    source: str = ""
    # The value in each round.
    rounds: tuple[float, ...] = ()

    def row(self) -> str:
        digits, unit = (2, self.unit) if self.unit == "×" else (0, f" {self.unit}")
        spread = f"{min(self.rounds):.{digits}f} to {max(self.rounds):.{digits}f}" if self.rounds else ""
        limit = "" if self.limit is None else f"{self.limit:g}{unit}"
        missed = " (missed)" if self.limit is not None and self.value > self.limit else ""
        return f"| {self.name} | {self.value:.{digits}f}{unit}{missed} | {spread} | {limit} | {self.source} |"


def ratio(name: str, ours: Cost, other: Cost, limit: float | None) -> Figure:
    """The median of the rounds' ratios."""
    rounds = tuple(a / b for a, b in zip(ours.rounds, other.rounds, strict=True))
    return Figure(name, median(rounds), limit, "×", f"{ours} against {other}", rounds)


def difference(name: str, ours: Cost, other: Cost, limit_ms: float) -> Figure:
    rounds = tuple((a - b) * 1000 for a, b in zip(ours.rounds, other.rounds, strict=True))
    return Figure(name, median(rounds), limit_ms, "ms", f"{ours} against {other}", rounds)


@dataclass
class Command:
    """`expected` must be in its output, so that a run that did less than asked cannot pass for a quick one."""

    folder: Path
    arguments: list[str]
    expected: str
    variables: dict[str, str] = field(default_factory=dict)
    exit_code: int = 0

    def cost(self) -> Cost:
        return self._run([])[0]

    def instructions(self) -> int:
        """As valgrind counts them, after a run that has cached the bytecode. Unlike a time, this repeats."""
        self.cost()
        _, text = self._run(_CACHEGRIND, PYTHONHASHSEED="0")
        # A child process, such as git, has a count of its own.
        return max(int(count.replace(",", "")) for count in re.findall(r"I +refs: +([\d,]+)", text))

    def _run(self, wrapper: list[str], **variables: str) -> tuple[Cost, str]:
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            command, environment = [*wrapper, sys.executable, *self.arguments], ENVIRONMENT | self.variables | variables
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read().decode("utf-8", "replace")
        if process.returncode != self.exit_code or self.expected not in text:
            sys.exit(f"{' '.join(self.arguments)} did not end well with {self.expected!r}:\n{text[-3000:]}")
        return Cost(seconds, usage.ru_maxrss * _MAXRSS_BYTES / 2**20), text


@dataclass
class Stopwatch:
    rounds: int

    def compare(self, *commands: Command, times: int = 1) -> list[Cost]:
        """They take turns, so that a slow spell of the machine hits all."""
        return medians([command.cost() for command in commands] for _ in range(self.rounds * times))


def instruction_ratio(name: str, ours: Command, other: Command, limit: float | None) -> Figure:
    with ThreadPoolExecutor() as pool:
        own, theirs = pool.map(Command.instructions, (ours, other))
    return Figure(
        f"{name}, in instructions", own / theirs, limit, "×", f"{own / 1e9:.2f} against {theirs / 1e9:.2f} billion"
    )
