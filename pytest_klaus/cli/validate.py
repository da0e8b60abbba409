"""klaus validate and klaus schema: what flows and the other files must look like."""

import json
from pathlib import Path

import click

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.files import shown_path
from pytest_klaus.base.values import counted
from pytest_klaus.console.output import Exit, json_or_text, print_bytes, print_json, print_text
from pytest_klaus.flow.discovery import Found, search
from pytest_klaus.render.text import printable


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH...]")
@click.option("-e", "--env", metavar="NAME", help="Check environments/NAME.yaml with them.")
@json_or_text
def validate(paths: tuple[Path, ...], env: str | None, as_json: bool) -> int:
    """Report every problem of every flow. Nothing is sent."""
    from pytest_klaus.flow.cases import Choices
    from pytest_klaus.flow.outside_pytest import catalog_for
    from pytest_klaus.render.problems import problem_json, problems_text

    here = Path.cwd()
    catalog = catalog_for(paths, Choices(env))
    named = [path.absolute() for path in paths] or [here]
    searched = [search(path) if path.is_dir() else Found([path], {}) for path in named]
    found: dict[Path, list[Problem]] = {}
    flows: dict[Path, int] = {}
    for file in (file for part in searched for file in part.flows):
        try:
            if not file.exists():
                raise DefinitionError.at(Place(file), "there is no such file or folder")
            catalog.cases(file)
            found[file], flows[file] = [], len(catalog.flows(file))
        except DefinitionError as error:
            found[file] = error.problems
    near_misses = {file: why for part in searched for file, why in part.near_misses.items() if file not in found}
    if not found and paths:
        empty = [Problem(Place(path), "there is no flow in this folder") for path in named]
        raise DefinitionError(empty + [Problem(Place(file), why) for file, why in near_misses.items()])
    problems = list(dict.fromkeys(problem for listed in found.values() for problem in listed))
    if as_json:
        files = [
            {"file": shown_path(file, here), "valid": not listed, "problems": [problem_json(p, here) for p in listed]}
            for file, listed in found.items()
        ]
        passed_over = [{"file": shown_path(file, here), "message": why} for file, why in near_misses.items()]
        print_json({"valid": not problems, "files": files} | ({"passedOver": passed_over} if passed_over else {}))
    else:
        checked = counted(sum(flows.get(file, 1) for file in found), "flow")
        verdict = f"{checked} checked, {counted(len(problems), 'problem') if problems else 'no problems'}"
        notes = [f"{printable(shown_path(file, here))}: {why}" for file, why in near_misses.items()]
        print_text([*([problems_text(problems, here), ""] if problems else []), *notes, verdict])
    return Exit.BAD_DEFINITION if problems else Exit.OK


@click.command()
@click.option("--target", type=click.Choice(["flow", "config", "history", "runs"]), default="flow", show_default=True)
def schema(target: str) -> None:
    """Print a JSON Schema, for editors to complete and explain keys."""
    from pytest_klaus.flow.editor_schema import editor_schema
    from pytest_klaus.model.run_records import run_log_schema

    print_bytes([json.dumps(run_log_schema() if target == "runs" else editor_schema(target), indent=2).encode(), b"\n"])
