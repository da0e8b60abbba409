"""The example flows leave the same history over the network and in-process."""

import json
import re
import shutil

from tests.support.project import ROOT

SERVERS_OWN_HEADERS = ("date", "server", "transfer-encoding", "sec-websocket-accept")


def comparable(line):
    for name in SERVERS_OWN_HEADERS:
        line.get("response", {}).get("headers", {}).pop(name, None)
    text = json.dumps(
        {key: value for key, value in line.items() if key not in ("runId", "durationMs", "valuesHash", "route")}
    )
    text = re.sub(r"127\.0\.0\.1:\d+", "testserver", text)
    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.]+", "TIME", text))


def test_the_history_is_the_same(project):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "example_flows", project.folder / "example_flows", ignore=ignored)
    shutil.copy(ROOT / "conftest.py", project.folder)
    project.pytest("example_flows").expect(0)
    served = project.lines()
    project.pytest("example_flows", "--in-process").expect(0)
    in_process = project.lines()[len(served) :]
    for lines, host in (served, "//127.0.0.1:"), (in_process, "//testserver/"):
        assert host in lines[0]["request"]["url"] and {"http", "sse", "ws"} <= {line["kind"] for line in lines}
    assert list(map(comparable, in_process)) == list(map(comparable, served))
