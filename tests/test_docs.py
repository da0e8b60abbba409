"""The manual's examples are loaded or run, and its outputs are compared."""

import json
import os
import re
import shlex
import shutil

import click
import jsonschema
import msgspec
import pytest
import yaml

from pytest_klaus.cli.main import klaus
from pytest_klaus.features.drift.baseline.file import baseline_text, read_baseline
from pytest_klaus.flow.cases import Catalog, Choices
from pytest_klaus.flow.config import load_config
from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.flow.environment import load_environment
from pytest_klaus.model.run_records import RunProblem
from tests.support.project import ROOT, get
from tests.support.wording import steady

PAGES = {path: path.read_text(encoding="utf-8") for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
MANUAL = "\n".join(PAGES.values())
TUTORIAL = PAGES[ROOT / "docs/tutorial.md"]


def blocks(language, text=MANUAL):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


@pytest.mark.parametrize("block", blocks("yaml"), ids=lambda block: block.split("\n")[0])
def test_yaml(project, block):
    name = block.split("\n")[0].removeprefix("# ") if block.startswith("#") else "a.yaml"
    if name.startswith("example_flows/"):
        assert block.partition("\n")[2] == (ROOT / name).read_text(encoding="utf-8")
    elif name == "klaus.config.yaml":
        for file in re.findall(r"certs/[\w.]+", block):
            project.write(file, "")
        assert load_config(project.write(name, block)).path
    elif name == "klaus.baseline.yaml":
        assert baseline_text(read_baseline(project.write(name, block))) == block.partition("\n")[2]
    elif name.startswith("environments/"):
        assert load_environment(project.write(name, block)).values
    elif name.startswith(".git"):
        assert yaml.safe_load(block)
    else:
        project.write("environments/local.yaml", "")
        project.yaml("_login.yaml", {"name": "login", "steps": [get("/login")]})
        flow = project.write(name, f"name: a\nsteps:\n{block}" if block.startswith("-") else block)
        assert Catalog(project.folder, project.folder, Choices()).cases(flow)


def commands(program):
    code = "\n".join(blocks("(?:sh|console|yaml)"))
    found = re.findall(rf"(?m)(?:^|\$ |- |run: |^ +){program} (.*)", code)
    return [shlex.split(text.partition(" > ")[0], comments=True) for text in found]


@pytest.mark.parametrize("words", commands("klaus"), ids=" ".join)
def test_a_klaus_command_parses(words):
    command, context = klaus, None
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.get_command(context, words[0]), words[1:]
    assert command.make_context("klaus", list(words)).args == []


def test_pytest_options_are_those_that_exist(project):
    offered = set(re.findall(r"--klaus-[\w-]+", project.pytest("--help").out))
    assert set(re.findall(r"--klaus-[\w-]+", MANUAL)) == offered


def test_every_key_is_in_the_manual():
    code = "\n".join([*blocks("(?:yaml|json)"), *re.findall(r"`([^`\n]+)`", MANUAL)])
    for target in ("flow", "config", "history"):
        schema = editor_schema(target)
        keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
        assert [key for key in keys if not re.search(rf"\b{key}\b", code)] == []


def test_json():
    line, settings, problem = map(json.loads, blocks("json"))
    assert msgspec.convert(problem, RunProblem).flow
    assert settings["python.testing.pytestEnabled"]
    jsonschema.validate(line, editor_schema("history"))


def test_the_conftest_examples_work(project):
    project.write("conftest.py", "\n".join(blocks("python")))
    project.flow("a", get("{{baseUrl}}/pytest.ini?{{runId}}", "read", 200))
    project.pytest().expect(0)
    assert project.read("durations.csv").startswith("read,")


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            headings = [
                re.sub(r"[^\w -]", "", title).replace(" ", "-")
                for title in re.findall(r"(?m)^#+ (.*)", PAGES.get(path, "").lower())
            ]
            assert path.exists() and (not anchor or anchor in headings), (page.name, target, anchor)


def replay(project, block):
    command, _, shown = block.removeprefix("$ ").partition("\n")
    program, *arguments = shlex.split(command)
    result = getattr(project, program)(*arguments, env={"COLUMNS": "80"})
    if os.environ.get("KLAUS_UPDATE_CASES"):
        for page in PAGES:
            text = page.read_text(encoding="utf-8")
            page.write_text(
                text.replace(block, f"$ {command}\n" + re.sub(r"(?m) +$", "", result.out)), encoding="utf-8"
            )
    else:
        assert re.sub(" +", " ", steady(result.out)) == re.sub(" +", " ", steady(shown))


@pytest.fixture
def shop(project):
    for name in ("example_flows", "example_tests"):
        shutil.copytree(ROOT / name, project.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "conftest.py", project.folder)
    return project


def test_the_readmes_output(shop):
    shop.pytest("example_flows/login.yaml", "example_tests", "--klaus-watch")
    shop.write(
        "example_flows/shop.py", shop.read("example_flows/shop.py").replace('"email": email, "roles"', '"roles"')
    )
    for block in blocks("console", PAGES[ROOT / "README.md"]):
        replay(shop, block)


def test_the_tutorial(project):
    for block in blocks("py", TUTORIAL):
        project.write(block.split("\n")[0].removeprefix("# "), block.partition("\n")[2])
    passing, accepting, failing = blocks("console", TUTORIAL)
    replay(project, passing), replay(project, accepting)
    assert project.read("klaus.baseline.yaml") == blocks("yaml", TUTORIAL)[0].partition("\n")[2]
    old, new = (line[1:] for line in blocks("diff", TUTORIAL)[0].splitlines())
    project.write("main.py", project.read("main.py").replace(old, new))
    shutil.rmtree(project.folder / ".klaus")
    replay(project, failing)


def test_the_architecture_page_quotes_the_source():
    page = PAGES[ROOT / "docs/architecture.md"]
    for name in re.findall(r"`([\w/]+(?:\.py|/))`", page):
        assert (ROOT / "pytest_klaus" / name).exists() or (ROOT / name).exists(), name
    for block in blocks("py", page):
        name, _, quoted = block.removeprefix("# ").partition("\n")
        assert quoted in (ROOT / name).read_text(encoding="utf-8")
