"""Environment files: flat maps of variables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_klaus.errors import DefinitionError, Place, Problem
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.source import Node, read_yaml
from pytest_klaus.language import template
from pytest_klaus.paths import from_os
from pytest_klaus.spelling import nearest

Protection = bool | Literal["readonly"]

FOLDER = "environments"
_PROTECTED = "$protected"


@dataclass(frozen=True, eq=False)
class Environment:
    name: str | None = None
    protected: Protection = False
    values: dict[str, str] = field(default_factory=dict, repr=False)
    variables: frozenset[str] = frozenset()


def environment_names(project: Project, start: Path) -> list[str]:
    folders = (folder / FOLDER for folder in project.search_folders(start))
    return sorted({from_os(path.stem) for folder in folders for path in folder.glob("*") if path.suffix in SUFFIXES})


def find_environment(project: Project, start: Path, name: str, asked_at: Place) -> Path:
    if "/" in name or "\\" in name or "\0" in name:
        raise DefinitionError.at(asked_at, f'"{name}" is a path, not the name of an environment')
    found = project.find_upward(start, [f"{FOLDER}/{name}{suffix}" for suffix in SUFFIXES])
    if found is None:
        known = environment_names(project, start)
        remedy = nearest(name, known) or (f"found: {', '.join(known)}" if known else f"create {FOLDER}/{name}.yaml")
        raise DefinitionError.at(asked_at, f'there is no environment "{name}"', remedy)
    return found


def load_environment(path: Path) -> Environment:
    problems: list[Problem] = []
    root = read_yaml(path, problems)
    if not isinstance(root.value, dict | None):
        raise DefinitionError.at(root.place, "an environment must be a mapping of names to values")
    members: dict[str, Node] = dict(root.value or {})
    marker = members.pop(_PROTECTED, None)
    if marker and not (isinstance(marker.value, bool) or marker.value == "readonly"):
        problems.append(Problem(marker.place, f'"{_PROTECTED}" must be true, false or readonly'))
    variables = set()
    for key, node in members.items():
        if key.startswith("$"):
            remedy = nearest(key, [_PROTECTED]) or f'the only key that starts with $ is "{_PROTECTED}"'
            problems.append(Problem(node.key_place, f'unknown key "{key}"', remedy))
        elif node.typed is None:
            problems.append(Problem(node.key_place, f'"{key}" must be text: an environment is a flat map'))
        elif node.value is None:
            problems.append(Problem(node.key_place, f'"{key}" has no value', 'write "" for empty text'))
        for name in named_variables(node, problems):
            variables.add(name)
            if not name.startswith(template.OS_PREFIX) and name not in template.GENERATED:
                problems.append(Problem(node.place, f"an environment can use {{{{env.X}}}}, but not {{{{{name}}}}}"))
    if problems:
        raise DefinitionError(problems)
    values = {key: node.typed or "" for key, node in members.items()}
    return Environment(from_os(path.stem), marker.value if marker else False, values, frozenset(variables))
