"""A user's folder, in which real pytest and klaus processes run."""

import json
import os
import re
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from pytest_klaus.features.snapshots.check import CI_VARIABLES

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, modes, limits or a shell")

_NOT_INHERITED = ("PYTEST_", "KLAUS_", "TEAMCITY_", "NO_COLOR", "FORCE_COLOR", "PY_COLORS", *CI_VARIABLES)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err

    def expect(self, code):
        assert self.code == code, self.text
        assert not re.search("(?m)^Traceback|INTERNALERROR", self.text), self.text
        return self


class _Quoting(yaml.SafeDumper):
    """Quotes all text, so that YAML 1.1 and 1.2 read it alike."""


_Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


def get(path, name=None, status=None, **keys):
    """A step that asks the test API for `path`."""
    url = "{{base}}" + path if path.startswith("/") else path
    step = {"name": name or path, "request": {"method": "GET", "url": url} | keys.pop("request", {})}
    checks = ({"status": status} if status else {}) | keys.pop("check", {})
    return step | ({"assert": checks} if checks else {}) | keys


def failing(name="bad", **keys):
    return get("/reply?status=500", name, 200, **keys)


class Folder:
    """The files that a user writes, and the lines that running them gave. A subclass has `lines`."""

    def __init__(self, folder, api):
        self.folder = folder
        self.api = api

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def yaml(self, name, value):
        return self.write(name, yaml.dump(value, Dumper=_Quoting, sort_keys=False, width=2**30).encode())

    def flow(self, stem, *steps, **keys):
        return self.yaml(f"flows/{stem}.yaml", {"name": stem} | keys | {"steps": list(steps)})

    def config(self, **keys):
        return self.yaml("klaus.config.yaml", keys)

    def errors(self):
        return {line["step"]: line["error"] for line in self.lines("errors")}

    def steps(self):
        """The last line of each step, from history or error log."""
        return {line["step"]: line for line in self.lines() + self.lines("errors")}

    def statuses(self):
        return {name: line["status"] for name, line in self.steps().items()}


class Project(Folder):
    def __init__(self, folder, api):
        super().__init__(folder, api)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
        }
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200", "PYTHONIOENCODING": "utf-8"}
        self.write(
            "pytest.ini", f"[pytest]\naddopts = -p klaus --klaus-var=base={api.url} --klaus-var=ws={api.ws_url}\n"
        )

    def start(self, *command, env=None, cwd=".", **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [sys.executable, *map(str, command)]
        return subprocess.Popen(command, cwd=self.folder / cwd, env=self.env | (env or {}), **options)

    def python(self, *command, **options):
        return finish(self.start(*command, **options))

    def pytest(self, *arguments, **options):
        return self.python("-m", "pytest", *arguments, **options)

    def klaus(self, *arguments, **options):
        return self.python("-m", "pytest_klaus", *arguments, **options)

    def run(self, *arguments, **options):
        return self.klaus("run", "flows", *arguments, **options)

    def lines(self, folder="history"):
        files = sorted((self.folder / ".klaus" / folder).glob("*.jsonl"))
        return [json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return Result(
        process.returncode, *((data or b"").decode("utf-8", "replace").replace("\r\n", "\n") for data in (out, err))
    )


def wait_until(condition):
    give_up_at = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.02)


def capped(mebibytes):
    """Options for a process that dies if it takes more memory, or a minute of CPU."""

    def set_limits():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    return {"preexec_fn": set_limits} if sys.platform == "linux" else {}
