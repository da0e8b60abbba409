"""Where the variables of one flow's execution come from, and which of their values are secrets."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, Self

from pytest_klaus.base.errors import DefinitionError, Problem, StepError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import ABSENT, compact
from pytest_klaus.engine.variables.generated import GENERATORS, Generated
from pytest_klaus.engine.variables.python_values import ByIdentity, as_json, reach
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.environment import templates_in
from pytest_klaus.language.template import OS_PREFIX, reads
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.numbers import declare_secret, other_spellings
from pytest_klaus.masking.secrets import Secrets

Layer = Mapping[str, Any]
VariablePath = tuple[str | int, ...]

_DOTENV_NAME = re.compile(r"[\w.-]+")


class _Headers(dict[str, Any]):
    """`response.headers`, in which a name is found whatever its case."""

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name if super().__contains__(name) else name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name, super().get(name.lower(), default))


class HasGenerated(Protocol):
    generated: Generated


class Variables(ABC):
    def __init__(
        self, case: Case, options: Mapping[str, str], fixtures: Sequence[Mapping[str, Any]], secrets: Secrets,
        secret_names: Collection[str], credential_uses: Mapping[str, Rank] | None = None,
    ) -> None:  # fmt: skip
        self.captures: dict[str, Any] = {}
        self.generated = Generated()
        self._case = case
        self._captured = case.flow.captured
        self._environment = case.environment.values
        # The flow's `vars`.
        self.defaults: dict[str, Any] = {}
        # These may hold any Python object. All other layers hold JSON values, which are read without a copy.
        self._given = [options, *fixtures]
        # The first that has a name wins.
        self._layers: list[Layer] = [self.captures, case.row, *self._given, self.defaults, self._environment]
        self._secrets = secrets
        self._secret_names = secret_names
        # The variables that the flow sends in a credential's place.
        self.credential_uses = credential_uses or {}
        # For the user to read after the run, each once. They hold only text of the flow, but are not masked yet.
        self.warnings: list[str] = []
        self.masker = Masker(secrets, case.config.mask.rules)

    @abstractmethod
    def value(self, written: Any) -> Any:
        """`written` with its templates filled."""

    @abstractmethod
    def text(self, template: str) -> str: ...

    def answer_with(self, responder: HasGenerated) -> None:
        """Called for the flow's `vars`, and then for each iteration of each step."""
        self.generated = responder.generated

    def with_variables(self, variables: Mapping[str, Any]) -> Self:
        """A scope for one step or iteration. `variables` beat everything, and may still be added to."""
        scope = copy.copy(self)
        scope._layers = [variables, *self._layers]
        return scope

    def for_inner_flow(self, given: Mapping[str, Any], captured: frozenset[str]) -> Self:
        """A scope that sees these variables, but has captures and `vars` of its own. `given` beats everything."""
        scope = copy.copy(self)
        scope.captures, scope.defaults, scope._captured = {}, {}, self._captured | captured
        scope._layers = [given, scope.captures, *self._layers[:-1], scope.defaults, self._environment]
        return scope

    def is_given(self, name: str) -> bool:
        """Whether something that beats the flow's `vars` has this name."""
        return any(name in layer for layer in self._layers[:-2])

    def is_secret(self, name: str) -> bool:
        return any(declared.partition(".")[0] == name for declared in (*self._secret_names, *self.credential_uses))

    def has(self, name: str) -> bool:
        return any(name in layer for layer in self._layers)

    def is_variable(self, name: str) -> bool:
        """A capture counts even before it has a value, so that using it too early is an error and not plain text."""
        if name.startswith(OS_PREFIX):
            return self._os_text(name) is not None
        if name in GENERATORS or name in self._captured or name.partition(".")[0] in self._captured:
            return True
        return self.has_value(name)

    def has_value(self, name: str) -> bool:
        if name.startswith(OS_PREFIX):
            return self._os_text(name) is not None
        return name in GENERATORS or any(_stored(layer, name) is not ABSENT for layer in self._layers)

    def known_names(self) -> list[str]:
        return sorted({str(key) for layer in self._layers for key in layer})

    def find(self, name: str) -> Any:
        """The JSON value of a dotted name, or ABSENT. It may be the variable's own, and must not be changed."""
        if name in GENERATORS:
            return self.generated.next(name)
        if name.startswith(OS_PREFIX):
            return self._os_variable(name, self._case.config.mask.reveal)
        for layer in self._layers:
            if (value := self._from_layer(layer, name)) is not ABSENT:
                self.learn(name, value)
                return self._noted(layer, name, value)
        return ABSENT

    def _noted(self, layer: Layer, name: str, value: Any) -> Any:
        is_of_fixture = layer is not self._given[0] and self._holds_objects(layer)
        return self.generated.of_fixture(name, value) if is_of_fixture else value

    def why_unknown(self, name: str) -> str:
        if name.startswith(OS_PREFIX):
            return f"the OS variable {name.removeprefix(OS_PREFIX)} is not set; export it, or put it in a .env file"
        known = self.known_names()
        if (root := name.partition(".")[0]) in known:
            return f'the variable "{root}" has no "{name.partition(".")[2]}"'
        listing = f"this flow has: {', '.join(known) or 'none'}"
        if self._case.environment.name is None:
            listing += '; no environment is selected by "env", run.env or --env'
        else:
            listing += f'; the environment is "{self._case.environment.name}"'
        hint = "a subtraction needs spaces around its -;" if name.partition("-")[0] in known else nearest(name, known)
        return f'unknown variable "{name}"; {hint} {listing}'.replace(";  ", "; ")

    def read(self, path: VariablePath) -> tuple[Any, VariablePath]:
        """For an expression: the JSON value of a start of `path`, or ABSENT, and the rest of the path."""
        if path[0] in GENERATORS or path[0] == "env":
            length = 1 + (path[0] == "env")
            return self.find(_dotted(path[:length])), path[length:]
        starts = [(_dotted(path[:length]), path[length:]) for length in range(len(path), 0, -1)]
        for layer in self._layers:
            for name, rest in starts:
                if name in layer:
                    return self._read_from(layer, name, rest)
        return ABSENT, path[1:]

    def function(self, name: str) -> Any:
        """The variable as it was given, or ABSENT."""
        return next((layer[name] for layer in self._layers if name in layer), ABSENT)

    def fingerprint(self, name: str) -> Hashable:
        """Equal for two scopes in which the name has equal values, whatever is generated for it."""
        if name.startswith(OS_PREFIX):
            with suppress(StepError):
                return self._os_text(name)
            return None
        for layer in () if name in GENERATORS else self._layers:
            if layer is self._environment and (written := _stored(layer, name)) is not ABSENT:
                scope = self._for_environment()
                used = (used for template in templates_in(written) for used in reads(template, scope.has_value))
                return compact(written), *map(scope.fingerprint, used)
            if callable(value := _stored(layer, name)):
                return ByIdentity(value)
            if value is not ABSENT:
                with suppress(StepError):
                    return compact(as_json(name, value))
                return None
        # An expression reaches further than a name does, as in ids[-1].
        holder = name.rpartition(".")[0]
        return self.fingerprint(holder) if holder else None

    def learn_secrets(self, named: Iterable[str] = ()) -> None:
        """Learns the value of each secret variable in every layer, and those of the OS variables among `named`."""
        for name in named:
            if name.startswith(OS_PREFIX):
                with suppress(StepError):
                    self.find(name)
        for name in dict.fromkeys([*self._secret_names, *self.credential_uses]):
            if name.startswith(OS_PREFIX):
                with suppress(StepError):
                    declare_secret(self._os_variable(name, ()), self._secrets)
                continue
            for layer in self._layers:
                with suppress(StepError):
                    self.learn(name, self._from_layer(layer, name))

    def learn(self, name: str, value: Any) -> None:
        """Makes a secret of a variable's value, or of the parts of it that are declared, sent or named as one."""
        if isinstance(value, str) and (named := self.masker.rules.rank(name.rpartition(".")[2])) >= Rank.CREDENTIAL:
            self.masker.learn_value(value, named)
        for declared in self._secret_names:
            if (part := _part(declared, name, value)) is not ABSENT:
                declare_secret(part, self._secrets)
        for used, rank in self.credential_uses.items():
            if (part := _part(used, name, value)) is not ABSENT:
                self.masker.learn_value(part, rank)

    def learn_in_any_case(self, name: str) -> None:
        """For a method or a header's name, whose case we and servers change: a secret in it is one in any case."""
        for start, end in self._secrets.spans(name):
            for change in (str.lower, str.upper, str.title):
                self._secrets.add_derived(change(name)[start:end], name[start:end])

    def os_values(self) -> list[str]:
        """All that `{{env.X}}` could give."""
        values = [*map(from_os, os.environ.values())]
        for file in self._dotenv_files:
            with suppress(DefinitionError):
                found = self._case.project.dotenv(self._case.flow.path.parent, file).values()
                values += (value for value in found if isinstance(value, str))
        return values

    @property
    def _dotenv_files(self) -> list[str]:
        return [f".env.{name}", ".env"] if (name := self._case.environment.name) else [".env"]

    def _os_text(self, name: str) -> str | None:
        variable, case = name.removeprefix(OS_PREFIX), self._case
        with suppress(KeyError, UnicodeError):
            return from_os(os.environ[variable])
        if not _DOTENV_NAME.fullmatch(variable):
            # The text of an expression, which is tried as a name first.
            return None
        for file in self._dotenv_files:
            try:
                values = case.project.dotenv(case.flow.path.parent, file)
            except DefinitionError as error:
                raise StepError(f"the OS variable {variable} is not set, and {file} cannot be used: {error}") from None
            if isinstance(value := values.get(variable), Problem):
                raise StepError(
                    f"{variable} in {file}:{value.place.line} cannot be used: {value.message}; {value.remedy}"
                )
            if value is not None:
                return value
        return None

    def _os_variable(self, name: str, revealed: Collection[str]) -> Any:
        """Reads `env.X`, which makes its value a secret."""
        if (value := self._os_text(name)) is None:
            return ABSENT
        if name.removeprefix(OS_PREFIX) not in revealed:
            for spelling in (value, *other_spellings(value)):
                self._secrets.add(spelling)
        return value

    def _for_environment(self) -> Self:
        """The scope of an environment's templates.

        It has no captures, so that no server can change where they point.
        """
        scope = copy.copy(self)
        scope._layers = [*self._given, self._environment]
        return scope

    def _from_layer(self, layer: Layer, name: str) -> Any:
        if (value := _stored(layer, name)) is ABSENT:
            return value
        if layer is self._environment:
            return self._filled(value, is_top_level=name in layer)
        return value if isinstance(value, str) or not self._holds_objects(layer) else as_json(name, value)

    def _read_from(self, layer: Layer, name: str, rest: VariablePath) -> tuple[Any, VariablePath]:
        value, holds_objects = layer[name], self._holds_objects(layer)
        if name == "response" and rest[:1] == ("headers",) and isinstance(headers := reach(value, ["headers"]), dict):
            value, name, rest = headers, "response.headers", rest[1:]
        elif holds_objects or layer is self._environment:
            # Only the part that is asked for is converted or filled.
            while rest and not isinstance(value, str) and (inner := reach(value, [str(rest[0])])) is not ABSENT:
                value, name, rest = inner, f"{name}.{rest[0]}", rest[1:]
        if layer is self._environment:
            value = self._filled(value, is_top_level=name in layer)
        elif holds_objects and not isinstance(value, str):
            try:
                value = as_json(name, value)
            except StepError:
                if not rest:
                    raise
                return ABSENT, rest[1:]
        if layer is not self.captures:
            # Captures were learnt when they were taken. Going through a growing list in each iteration would be
            # quadratic.
            self.learn(name, value)
            value = self._noted(layer, name, value)
        return _Headers(value) if name == "response.headers" and isinstance(value, dict) else value, rest

    def _filled(self, written: Any, *, is_top_level: bool) -> Any:
        if isinstance(written, str) and "{{" not in written:
            return written
        scope = self._for_environment()
        return scope.text(written) if is_top_level and isinstance(written, str) else scope.value(written)

    def _holds_objects(self, layer: Layer) -> bool:
        return id(layer) in map(id, self._given)


def _part(wanted: str, name: str, value: Any) -> Any:
    """What the variable `name` with this value holds of the dotted name `wanted`, or ABSENT."""
    if value is ABSENT or wanted == name or name.startswith(f"{wanted}."):
        return value
    return reach(value, wanted.removeprefix(f"{name}.").split(".")) if wanted.startswith(f"{name}.") else ABSENT


def _stored(layer: Layer, name: str) -> Any:
    if name in layer:
        return layer[name]
    if "." not in name:
        return ABSENT
    value = reach(layer, name.split("."))
    if value is ABSENT and name.startswith("response.headers."):
        return reach(layer, name.lower().split("."))
    return value


def _dotted(path: VariablePath) -> str:
    return ".".join(map(str, path))
