"""Flows and environments before they are written. Their mappings use the same keys as a flow file."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from pytest_klaus.base.files import to_os
from pytest_klaus.importers.credentials import Credentials
from pytest_klaus.importers.names import camel_case, unused
from pytest_klaus.importers.placeholders import expressions, placeholder


class Unsupported(Exception):
    """One request or statement cannot be imported. The message says why, and the import goes on."""


class Loss(NamedTuple):
    """Something that was not imported. It is listed in the report, and left in the flow as a comment."""

    place: str
    message: str
    # The script's lines that were left out, if any.
    code: str = ""
    # Whether it may have checked something. The step then gets a `todo`.
    is_check: bool = False


class ResponseContent(NamedTuple):
    """A recorded response. Header names are in lower case."""

    headers: list[tuple[str, str]]
    text: str


@dataclass(eq=False)
class DraftStep:
    """A step without a request is written only as comments about its losses, and its `todo`."""

    # Where it is in the source, such as `line 3`.
    place: str
    # If empty, the step is named after its request.
    name: str = ""
    description: str = ""
    # A Postman request's own name. It goes into the OS variable's name for a credential that only this request has.
    label: str = ""
    # What goes under `request`, or under `ws`.
    request: dict[str, Any] = field(default_factory=dict)
    is_websocket: bool = False
    captures: dict[str, Any] = field(default_factory=dict)
    assertions: dict[str, Any] = field(default_factory=dict)
    # Further keys, such as `sse`.
    options: dict[str, Any] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    # Only a HAR file has responses.
    response: ResponseContent | None = None
    # A web page is dropped unless something is captured from it.
    is_page: bool = False

    # Whether it went to the site of the page that sent it, and not to a third party.
    is_own_site: bool = False

    @property
    def has_todo(self) -> bool:
        return any(loss.is_check for loss in self.losses)

    def lose(self, message: str, *, is_check: bool = False) -> None:
        self.losses.append(Loss(self.place, message, is_check=is_check))


@dataclass(eq=False)
class DraftFlow:
    # If empty, the flow is named after its first step.
    name: str = ""
    # Such as `01-`. It starts the file's name, so that the flows run in the source's order.
    prefix: str = ""
    # The subfolder for its file, if any.
    folder: str = ""
    description: str = ""
    tags: list[str] = field(default_factory=list)
    needs: list["DraftFlow"] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    http: dict[str, Any] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    steps: list[DraftStep] = field(default_factory=list)

    @property
    def request_steps(self) -> list[DraftStep]:
        return [step for step in self.steps if step.request]


@dataclass
class DraftEnvironment:
    # If empty, the environment is named after the API's host.
    name: str = ""
    values: dict[str, str] = field(default_factory=dict)


@dataclass
class Draft:
    flows: list[DraftFlow] = field(default_factory=list)
    # The flows' `env` is the first of these.
    environments: list[DraftEnvironment] = field(default_factory=lambda: [DraftEnvironment()])
    # The settings that the environments have for all flows.
    http: dict[str, Any] = field(default_factory=dict)
    credentials: Credentials = field(default_factory=Credentials)
    # Every variable name in use: in environments, `vars` and captures.
    names: set[str] = field(default_factory=set)
    # The variables that hold a credential, or a part of one.
    secret_names: set[str] = field(default_factory=set)
    # The losses that belong to no step.
    losses: list[Loss] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # The source's own variable that the URLs start with, if that is not `baseUrl`.
    base_variable: str | None = None
    # If set, an existing file of a flow's name counts as that flow, edited, and no numbered copy is written.
    keeps_edited_files: bool = False

    def new_name(self, wanted: str) -> str:
        self.names.add(name := unused(wanted, self.names))
        return name

    def define(self, wanted: str, value: str) -> str:
        """Sets a variable in every environment, under a free name like `wanted`. Returns its placeholder."""
        if self.environments[0].values.get(name := wanted) != value:
            name = self.new_name(wanted)
            for environment in self.environments:
                environment.values[name] = value
        return placeholder(name)

    def mark_secret(self, name: str, value: str, place: str) -> str:
        """Treats `value` as a credential, whatever its name. Returns the text to write in its place."""
        self.secret_names.update(expressions(value))
        return value if expressions(value) or not value else self.credentials.add(name, value, place)

    def upload(self, path: str, step: DraftStep) -> str:
        """The path to write for an upload. A missing file becomes a variable, or the flow would fail to load."""
        written = PureWindowsPath(path)
        is_inside = not written.anchor and ".." not in written.parts
        if expressions(path) or (is_inside and _is_file(path)):
            return path
        variable = self.define(camel_case(written.stem, "file"), written.name)
        name = expressions(variable)[0]
        step.lose(f'the file "{written.name}" is not here; put it in the project, and its path in the variable {name}')
        return variable


def _is_file(path: str) -> bool:
    try:
        return (found := Path(to_os(path))).is_file() and found.resolve().is_relative_to(Path.cwd().resolve())
    except (OSError, ValueError):
        return False
