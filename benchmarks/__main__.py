import argparse
import tempfile
from pathlib import Path

from benchmarks import apps, changes, flows, history, large, masking, openapi, replay, reports, ui
from benchmarks.measuring import Stopwatch

SUITES = {
    "flows": flows.against_handwritten,
    "apps": apps.against_test_client,
    "watch": apps.watching,
    "jobs": flows.waiting,
    "growth": flows.growth,
    "idle": flows.without_flows,
    "history": history.queries,
    "masking": masking.linearity,
    "detection": masking.detection,
    "secrets": masking.many_secrets,
    "tags": flows.many_tags,
    "file": flows.one_file,
    "loop": flows.long_loop,
    "large": large.responses,
    "replay": replay.against_the_run,
    "reports": reports.over_history,
    "ui": ui.pages,
    "drift": changes.drift,
    "baseline": changes.baseline,
    "values": changes.stable_values,
    "diff": changes.long_lists,
    "openapi": openapi.large_description,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints the figures of docs/benchmarks.md.")
parser.add_argument("--only", choices=SUITES, action="append", help="run only this suite; repeatable")
parser.add_argument("--rounds", type=int, default=5, help="how many rounds each median is taken from")
options = parser.parse_args()

print("| Figure | Median | Rounds | Limit | From |\n|---|---|---|---|---|")
for name in options.only or SUITES:
    with tempfile.TemporaryDirectory() as folder:
        for figure in SUITES[name](Path(folder), Stopwatch(options.rounds)):
            print(figure.row(), flush=True)
