"""Environment files: variables, which may be nested and may use each other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pytest_klaus.base.errors import DefinitionError, Place, Problem
from pytest_klaus.base.files import from_os
from pytest_klaus.base.spelling import nearest
from pytest_klaus.flow.discovery import SUFFIXES
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.request_rules import http_problems
from pytest_klaus.flow.requests import HttpDefaults
from pytest_klaus.flow.shape import convert
from pytest_klaus.flow.source import Node, read_yaml
from pytest_klaus.language import template

Protection = bool | Literal["readonly"]

FOLDER = "environments"
_PROTECTED = "$protected"
HTTP = "$http"
_MAX_CHAIN = 20
_MAX_USES = 100_000


@dataclass(frozen=True, eq=False)
class Environment:
    name: str | None = None
    protected: Protection = False
    values: dict[str, Any] = field(default_factory=dict, repr=False)
    variables: frozenset[str] = frozenset()
    http: HttpDefaults | None = None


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
    http = convert(members.pop(HTTP), HttpDefaults, f'"{HTTP}"', problems) if HTTP in members else None
    if http:
        problems += http_problems(http)
        list(named_variables(http.node, problems))
    variables: set[str] = set()
    for key, node in members.items():
        if key.startswith("$"):
            remedy = nearest(key, [_PROTECTED, HTTP]) or f"only {_PROTECTED} and {HTTP} start with $"
            problems.append(Problem(node.key_place, f'unknown key "{key}"', remedy))
        elif node.value is None:
            problems.append(Problem(node.key_place, f'"{key}" has no value', 'write "" for empty text'))
        variables.update(named_variables(node, problems))
    values = {key: node.to_json(problems) if node.typed is None else node.typed for key, node in members.items()}
    if any(not _is_built_in(name) for name in variables):
        problems += _Uses(members).problems()
    if problems:
        raise DefinitionError(problems)
    return Environment(from_os(path.stem), marker.value if marker else False, values, frozenset(variables), http)


def templates_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in [*filter(_is_template, value), *value.values()] if isinstance(value, dict) else value:
            yield from templates_in(child)
    elif isinstance(value, str) and template.has_placeholder(value):
        yield value


def _is_template(key: str) -> bool:
    try:
        return bool(template.names(key))
    except ValueError:
        return False


def _is_built_in(name: str) -> bool:
    return name.startswith(template.OS_PREFIX) or name.partition(".")[0] in template.GENERATED


class _Uses:
    """Which of an environment's values use which, by their dotted names."""

    def __init__(self, members: dict[str, Node]) -> None:
        self._nodes: dict[str, Node] = {}
        self._inner: dict[str, list[str]] = {}
        self._counts: dict[str, tuple[int, int]] = {}
        self._found: list[Problem] = []
        for key, node in members.items():
            self._add(key, node)

    def _add(self, name: str, node: Node) -> None:
        self._nodes[name] = node
        children = node.value.items() if isinstance(node.value, dict) else enumerate(node.children())
        self._inner[name] = []
        for key, child in children:
            self._inner[name].append(f"{name}.{key}")
            self._add(f"{name}.{key}", child)

    def problems(self) -> list[Problem]:
        try:
            for name in self._nodes:
                self._count(name, ())
        except DefinitionError as error:
            self._found += error.problems
        return self._found

    def _count(self, name: str, users: tuple[str, ...]) -> tuple[int, int]:
        """How many values it takes to fill this one, and the longest chain among them."""
        node = self._nodes[name]
        if name in users:
            circle = " -> ".join((*users[users.index(name) :], name))
            raise DefinitionError.at(node.place, f'"{name}" uses itself: {circle}')
        if name not in self._counts:
            used = self._used_by(node)
            counts = [self._count(other, (*users, name)) for other in (*used, *self._inner[name]) if len(users) < 200]
            chain = max((chain for _, chain in counts), default=0) + bool(used)
            self._counts[name] = total, _ = 1 + sum(count for count, _ in counts), chain
            if chain > _MAX_CHAIN or (used and total > _MAX_USES):
                limits = f"{_MAX_CHAIN} in a chain, and {_MAX_USES:,} in all"
                raise DefinitionError.at(node.place, f'"{name}" uses more other values than the limits of {limits}')
        return self._counts[name]

    def _used_by(self, node: Node) -> list[str]:
        def is_variable(name: str) -> bool:
            return name in self._nodes or (_is_built_in(name) and name.replace(".", "_").isidentifier())

        keys = filter(_is_template, node.value) if isinstance(node.value, dict) else ()
        try:
            used = [name for text in (node.typed or "", *keys) for name in template.reads(text, is_variable)]
            required = template.reads(node.typed or "", is_variable, required_only=True)
        except ValueError:
            return []
        for name in required:
            if not _is_built_in(name) and self._holder(name) is None:
                message = f"an environment can use its own variables and {{{{env.X}}}}, but not {{{{{name}}}}}"
                self._found.append(
                    Problem(
                        node.place,
                        message,
                        nearest(name, [key for key, other in self._nodes.items() if other is not node]),
                    )
                )
        return [holder for name in used if not _is_built_in(name) and (holder := self._holder(name, loosely=True))]

    def _holder(self, name: str, *, loosely: bool = False) -> str | None:
        """The value that `name` refers to or, if that value is a template, reaches into."""
        holder = name
        while holder and holder not in self._nodes:
            holder = holder.rpartition(".")[0]
        is_known = holder and (loosely or holder == name or not isinstance(self._nodes[holder].value, dict))
        return holder if is_known else None
