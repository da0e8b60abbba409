"""How long the UI's pages take, from asking a fresh server until Chromium has drawn them."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from benchmarks import history
from benchmarks.measuring import ENVIRONMENT, Figure, Stopwatch
from benchmarks.reports import write_runs

if TYPE_CHECKING:
    from playwright.sync_api import Browser

STEPS_OF_A_LARGE_RUN = 10_000

_DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def pages(folder: Path, stopwatch: Stopwatch) -> Iterator[Figure]:
    # Not at the top: Linux would count its memory towards every process that the other suites start.
    from playwright.sync_api import sync_playwright

    long, large = folder / "a", folder / "b"
    write_runs(long, history.DAYS, history.RUNS_PER_DAY, history.FLOWS)
    run_id = write_runs(large, days=1, runs_per_day=1, flows=STEPS_OF_A_LARGE_RUN // history.STEPS)
    lines = history.DAYS * history.RUNS_PER_DAY * history.FLOWS * history.STEPS
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, limit, *page in (
            (f"the UI's first page, with {lines:,} lines and their run logs", 1000, long, "/", "tbody tr", 50),
            ("opening a run of 10,000 steps", 2000, large, f"/runs/{run_id}", "a.step", STEPS_OF_A_LARGE_RUN),
        ):
            rounds = tuple(_milliseconds(browser, *page) for _ in range(stopwatch.rounds))
            yield Figure(name, median(rounds), limit, "ms", "in Chromium, with nothing cached", rounds)


def _milliseconds(browser: "Browser", project: Path, path: str, rows: str, count: int) -> float:
    command = [sys.executable, "-m", "pytest_klaus", "ui", "--port=0", "--no-open"]
    with subprocess.Popen(command, cwd=project, env=ENVIRONMENT, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            assert server.stdout is not None
            address = server.stdout.readline().strip().replace("/?", f"{path}?")
            tab = browser.new_page()
            started = time.perf_counter()
            tab.goto(address)
            tab.evaluate(_DRAWN)
            seconds = time.perf_counter() - started
            if (found := tab.locator(rows).count()) != count:
                sys.exit(f"{path} has {found} rows, not {count}")
            tab.close()
        finally:
            server.kill()
    return seconds * 1000
