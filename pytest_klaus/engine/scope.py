"""The variables of one flow's execution, and templates rendered with them."""

import copy
import os
import re
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

import msgspec

from pytest_klaus import digits
from pytest_klaus.digits import Digits
from pytest_klaus.engine.secret_numbers import other_spellings
from pytest_klaus.engine.secrets import Secrets
from pytest_klaus.errors import StepError
from pytest_klaus.flow.cases import Case
from pytest_klaus.language.expected import Either
from pytest_klaus.language.jsonpath import SoleMatch
from pytest_klaus.language.template import OS_PREFIX, Placeholder, has_placeholder, parse
from pytest_klaus.paths import from_os
from pytest_klaus.records import timestamp
from pytest_klaus.spelling import nearest
from pytest_klaus.values import ABSENT, leaves, plain_text, type_name, with_floats

V = TypeVar("V")

_GENERATORS: dict[str, Callable[[], Any]] = {
    "newUuid": lambda: str(uuid.uuid4()),
    "newDate": lambda: timestamp(datetime.now(UTC)),
    "newTimestamp": lambda: time.time_ns() // 1_000_000,
}


def os_variable(name: str, secrets: Secrets, revealed: Collection[str]) -> str | None:
    """Reads `env.X`, which makes its value a secret."""
    variable = name.removeprefix(OS_PREFIX)
    try:
        value = from_os(os.environ[variable])
    except (KeyError, UnicodeError):
        return None
    if variable not in revealed:
        secrets.add(value)
        for spelling in other_spellings(value):
            secrets.add(spelling)
    return value


def _declare(value: Any, secrets: Secrets) -> None:
    secrets.add_named(value)
    learn = secrets.add if isinstance(value, dict | list) else secrets.add_named
    for leaf in leaves(value):
        for spelling in other_spellings(leaf):
            learn(spelling)


class Judgement(NamedTuple):
    holds: bool
    # For a failure's message: the value of each side of its comparisons, by the side's text.
    sides: dict[str, Any]


class Scope:
    def __init__(
        self, case: Case, options: Mapping[str, str], fixtures: Sequence[Mapping[str, Any]], secrets: Secrets,
        secret_names: Collection[str],
    ) -> None:  # fmt: skip
        self.captures: dict[str, Any] = {}
        # For the user to read after the run, each once. They hold only text of the flow, but are not masked yet.
        self.warnings: list[str] = []
        self._captured = case.flow.captured
        self._environment = case.environment.values
        self._has_environment = case.environment.name is not None
        # The flow's `vars`.
        self.defaults: dict[str, Any] = {}
        # The first that has a name wins.
        self._layers: list[Mapping[str, Any]] = [self.captures, case.row, options, *fixtures]
        self._layers += [self.defaults, self._environment]
        self._revealed = case.config.mask.reveal
        self._secrets = secrets
        self._secret_names = secret_names

    def with_variables(self, variables: Mapping[str, Any]) -> "Scope":
        """For one step or one pass of it. `variables` beat everything, and may still be added to."""
        scope = copy.copy(self)
        scope._layers = [variables, *self._layers]
        return scope

    def for_inner_flow(self, given: Mapping[str, Any], captured: frozenset[str]) -> "Scope":
        """It sees these variables, but has captures and `vars` of its own. `given` beats everything."""
        scope = copy.copy(self)
        scope.captures, scope.defaults, scope._captured = {}, {}, self._captured | captured
        scope._layers = [given, scope.captures, *self._layers[:-1], scope.defaults, self._environment]
        return scope

    def is_given(self, name: str) -> bool:
        """Whether something that beats the flow's `vars` has this name."""
        return any(name in layer for layer in self._layers[:-2])

    def typed(self, written: Any) -> Any:
        """As `value`, but a name that stands alone keeps its JSON type: for `vars`, `with` and `forEach`."""
        if isinstance(written, dict):
            return {key: self.typed(member) for key, member in self.keys(written).items()}
        if isinstance(written, list):
            return [self.typed(item) for item in written]
        found = self.value(written, lenient=True)
        return found.value if isinstance(found, Either) else found

    def judge(self, condition: str) -> Judgement:
        """Of a condition that `template.check_condition` has passed."""
        if not isinstance(value := self.typed(condition.strip()), bool):
            raise StepError(f"a condition must give true or false, but {condition} gave {type_name(value)}")
        return Judgement(value, {})

    def learn_secrets(self) -> None:
        """Every source's value of each variable that is declared secret, whether or not it is ever used."""
        for name in self._secret_names:
            if name.startswith(OS_PREFIX):
                _declare(os_variable(name, self._secrets, ()), self._secrets)
                continue
            for layer in self._layers:
                try:
                    self.learn(name, self._from_layer(layer, name))
                except StepError:
                    continue

    def learn(self, name: str, value: Any) -> None:
        """Makes a secret of a variable's value, or of the parts of it that are declared so."""
        if value is ABSENT:
            return
        for declared in self._secret_names:
            if declared == name or name.startswith(f"{declared}."):
                _declare(value, self._secrets)
            elif declared.startswith(f"{name}."):
                _declare(_reach(value, declared.removeprefix(f"{name}.").split(".")), self._secrets)

    def has(self, name: str) -> bool:
        return any(name in layer for layer in self._layers)

    def text(self, template: str) -> str:
        if not has_placeholder(template):
            return template
        return "".join(
            [part if isinstance(part, str) else plain_text(self._filtered(part)) for part in parse(template)]
        )

    def url(self, template: str) -> str:
        """A secret with `?`, `&` or `#` is taken apart by a URL's syntax, so its pieces become secrets too."""
        pieces: list[str] = []
        for part in parse(template):
            if not isinstance(part, str) and type(self.captures.get(part.name)) is SoleMatch:
                _refuse_in_path(part, "".join(pieces))
            pieces.append(part if isinstance(part, str) else plain_text(self._filtered(part)))
            if not isinstance(part, str) and re.search("[?&#]", pieces[-1]):
                for start, end in self._secrets.spans(pieces[-1]):
                    for piece in re.split("[?&#=]", pieces[-1][start:end]):
                        self._secrets.add(piece)
        return "".join(pieces)

    def value(self, written: Any, *, lenient: bool = False, if_known: bool = False) -> Any:
        """`written` with its strings and keys filled. If `lenient`, a placeholder that stands alone gives an Either.

        With `if_known`, a string stays as typed unless it names only variables, as a key always does.
        """
        if isinstance(written, dict):
            members = self.keys(written).items()
            return {key: self.value(member, lenient=lenient, if_known=if_known) for key, member in members}
        if isinstance(written, list):
            return [self.value(item, lenient=lenient, if_known=if_known) for item in written]
        if not isinstance(written, str) or not has_placeholder(written):
            return written
        if if_known and self._stays_as_typed(written, "the schema's text"):
            return written
        parts = parse(written)
        if len(parts) != 1 or isinstance(alone := parts[0], str):
            return self.text(written)
        found = self._filtered(alone)
        if isinstance(found, str) or (alone.filters and alone.filters[-1].keeps_type):
            return found
        return Either(plain_text(found), found) if lenient else plain_text(found)

    def keys(self, written: Mapping[str, V]) -> Mapping[str, V]:
        """`written` with its keys filled. Some APIs take templates as keys, so one that names no variable is left."""
        if not has_placeholder("\0".join(written)):
            return written
        typed_as: dict[str, str] = {}
        for typed in written:
            key = typed if not has_placeholder(typed) or self._stays_as_typed(typed, "the key") else self.text(typed)
            if key in typed_as:
                raise StepError(f'the keys "{typed_as[key]}" and "{typed}" came out the same, so one would be lost')
            typed_as[key] = typed
        return {key: written[typed] for key, typed in typed_as.items()}

    def _stays_as_typed(self, template: str, what: str) -> bool:
        """If so, there is a warning."""
        try:
            names = [part.name for part in parse(template) if isinstance(part, Placeholder)]
        except ValueError as error:
            cause, remedy = str(error), "mend it"
        else:
            if (name := next((name for name in names if not self._is_variable(name)), None)) is None:
                return False
            cause = f'"{name}" is not a variable'
            remedy = f"{hint} If not, define it" if (hint := nearest(name, self._known_names())) else "define it"
        escaped = template.replace("{{", "{{ '{{' }}")
        warning = f'{what} "{template}" stays as typed: {cause}; {remedy}, or write "{escaped}" to mean the braces'
        if warning not in self.warnings:
            self.warnings.append(warning)
        return True

    def _is_variable(self, name: str) -> bool:
        """A capture is one even while it has no value, so that using it is then an error."""
        if name.startswith(OS_PREFIX):
            return name.removeprefix(OS_PREFIX) in os.environ
        if name in _GENERATORS or name in self._captured or name.partition(".")[0] in self._captured:
            return True
        return any(self._from_layer(layer, name) is not ABSENT for layer in self._layers)

    def _known_names(self) -> list[str]:
        return sorted({str(key) for layer in self._layers for key in layer})

    def _filtered(self, placeholder: Placeholder) -> Any:
        value = self._lookup(placeholder.name)
        if not placeholder.filters:
            return value
        is_secret = bool(self._secrets.spans(plain_text(value)))
        try:
            for entry in placeholder.filters:
                value = entry.apply(value)
        except ValueError as error:
            raise StepError(f'the variable "{placeholder.name}" {error}') from None
        if is_secret and not isinstance(value, dict | list):
            self._secrets.add(plain_text(value))
        return value

    def _lookup(self, name: str) -> Any:
        if name in _GENERATORS:
            return _GENERATORS[name]()
        if name.startswith(OS_PREFIX):
            value: Any = os_variable(name, self._secrets, self._revealed)
            if value is None:
                raise StepError(f"the OS variable {name.removeprefix(OS_PREFIX)} is not set")
            return value
        for layer in self._layers:
            if (value := self._from_layer(layer, name)) is not ABSENT:
                self.learn(name, value)
                return value
        known = self._known_names()
        if (root := name.partition(".")[0]) in known:
            raise StepError(f'the variable "{root}" has no "{name.partition(".")[2]}"')
        listing = f"this flow has: {', '.join(known) or 'none'}"
        listing += "" if self._has_environment else '; no environment is selected by "env", run.env or --env'
        raise StepError(f'unknown variable "{name}"; {nearest(name, known)} {listing}'.replace(";  ", "; "))

    def _from_layer(self, layer: Mapping[str, Any], name: str) -> Any:
        if layer is self._environment:
            return self.text(layer[name]) if name in layer else ABSENT
        value = layer[name] if name in layer else _reach(layer, name.split(".")) if "." in name else ABSENT
        return value if value is ABSENT or isinstance(value, str) else _as_json(name, value)


def _refuse_in_path(placeholder: Placeholder, url_so_far: str) -> None:
    if not placeholder.filters and not re.search("[?#]", url_so_far):
        name = placeholder.name
        raise StepError(
            f'"{name}" is a list of one match, as a path with a filter or .. always gives a list;'
            f" write {{{{{name}.0}}}} for the match, or {{{{{name} | urlencode}}}} to send the list"
        )


def _reach(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, Mapping):
            value = value.get(step, ABSENT)
        elif isinstance(value, list | tuple) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else ABSENT
        elif step.startswith("_") or callable(value := getattr(value, step, ABSENT)):
            return ABSENT
    return value


def _as_json(name: str, value: Any) -> Any:
    """A fixture may give any object: a path, a date, a dataclass."""

    def plain(odd: Any) -> Any:
        if isinstance(odd, Mapping):
            return dict(odd)
        if not any("__str__" in vars(base) for base in type(odd).__mro__[:-1]):
            raise TypeError
        return str(odd)

    try:
        return with_floats(
            digits.from_python, msgspec.to_builtins(value, builtin_types=(Digits,), enc_hook=plain, str_keys=True)
        )
    except (TypeError, RecursionError):
        kind = type(value).__name__
        raise StepError(f'the variable "{name}" ({kind}) has no form as text; name one of its attributes') from None
