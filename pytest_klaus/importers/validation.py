"""Loads a draft as `klaus validate` would, and drops the steps and variables that are invalid."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.values import compact
from pytest_klaus.flow.environment import load_environment
from pytest_klaus.flow.loader import Loader
from pytest_klaus.flow.project import Project
from pytest_klaus.importers.draft import Draft, DraftStep, Loss
from pytest_klaus.importers.yaml_text import environment_text, head_text, step_text


def drop_invalid(draft: Draft, source: Path, scratch: Path) -> None:
    """`scratch` is an empty folder."""
    project = Project(Path.cwd().resolve(), Path.cwd())
    path = scratch / "draft.yaml"
    for environment in draft.environments:
        while entries := list(environment.values.items()):
            texts = [environment_text({name: value}) for name, value in entries]
            if not (problems := _problems(load_environment, path, texts)):
                break
            for index, problem in problems.items():
                del environment.values[name := entries[index][0]]
                draft.losses.append(Loss(f"variable {name}", f"it is left out: {problem.message}"))
    for flow in draft.flows:
        while steps := flow.request_steps:
            texts = [head_text(flow, None, []), *map(step_text, steps)]
            if not (problems := _problems(Loader(project).load, path, texts)):
                break
            if 0 in problems:
                message = f'the flow "{flow.name}" cannot be written: {problems[0].message}'
                raise DefinitionError.at(Place(source), draft.credentials.masked(message))
            for index, problem in problems.items():
                _drop(steps[index - 1], problem)


def _problems(load: Callable[[Path], object], path: Path, texts: list[str]) -> dict[int, Problem]:
    """Loads `texts` as one file. Returns the first problem in each text, by the text's index."""
    path.write_bytes("".join(texts).encode())
    try:
        load(path)
    except DefinitionError as error:
        ends = list(accumulate(text.count("\n") for text in texts[:-1]))
        return {bisect_right(ends, problem.place.line - 1): problem for problem in reversed(error.problems)}
    return {}


def _drop(step: DraftStep, problem: Problem) -> None:
    """Drops the one kind of assertion that has the problem, or else the whole request."""
    before = step_text(step).split("\n")
    whole = dict(step.assertions)
    for key in whole:
        step.assertions = {other: check for other, check in whole.items() if other != key}
        if problem.place.source in before and problem.place.source not in step_text(step).split("\n"):
            step.losses.append(
                Loss(step.place, f'the assertion "{key}" is left out: {problem.message}', compact(whole[key]), True)
            )
            return
    step.lose(f"the whole request is left out: {problem.message}", is_check=bool(whole and step.label))
    step.request = {}
