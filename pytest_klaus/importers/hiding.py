"""Takes the credentials out of a draft, and leaves `{{env.NAME}}` in their place."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pytest_klaus.base.values import as_text, leaves
from pytest_klaus.importers.credentials import credentials_of, is_credential, looks_random, with_embedded_replaced
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep
from pytest_klaus.importers.fields import Field, change_fields, changed
from pytest_klaus.importers.os_variables import name_os_variables
from pytest_klaus.importers.placeholders import (
    expressions,
    literal_part,
    map_texts,
    placeholder,
    rewritten,
    sole_expression,
    unquoted,
)
from pytest_klaus.language.matchers.table import MATCHERS
from pytest_klaus.masking.shapes import SCHEME, is_distinctive

_NO_PASSWORD = ("", "x", "X", "x-oauth-basic", "api_token")
_NAME = re.compile(r"'[^']*'|\| *\w+|(?<![\w.])([^\W\d]\w*)")
# The second group is a string that is neither a filter's argument nor a member's name.
_OPERAND_STRING = re.compile(r"((?<!samea)\w\((?:'[^']*'|[^'()])*\)|[\w)\]]\['[^']*'\])|('[^']*')")
_MEMBER = re.compile(r"(?:\.|\[')([\w-]+)")
_MAY_BE_A_VALUE = re.compile(r"(?:Bearer )?(?:(?=\S*\d)\S{4,}|\S{12,})")
_MIN_PIECE = 8
# These keys of a request are not searched for credentials.
_SETTINGS = ("method", "bodyFile")


def hide_credentials(draft: Draft) -> None:
    finder = _CredentialFinder(draft)
    for flow in draft.flows:
        for step in flow.request_steps:
            finder.in_step(step)
    finder.in_variables()
    for environment in draft.environments:
        environment.values = map_texts(environment.values, draft.credentials.with_placeholders)
    for flow in draft.flows:
        _replace_everywhere(flow, draft)
        captures = ((name, source) for step in flow.request_steps for name, source in step.captures.items())
        secret = (name for name, source in captures if name in draft.secret_names or _reads_credential(name, source))
        flow.secrets = list(dict.fromkeys([*flow.secrets, *secret]))
    name_os_variables(draft, finder.variable_places)


def _reads_credential(name: str, source: Any) -> bool:
    return is_credential(name) or (isinstance(source, dict) and "cookie" in source)


def _variables_in(value: Any) -> Iterator[str]:
    for text in (leaf for leaf in leaves(value) if isinstance(leaf, str)):
        yield from (name for code in expressions(text) for name in _NAME.findall(code) if name)


class _CredentialFinder:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._secret_names = draft.secret_names
        self.variable_places: list[str] = []

    def in_step(self, step: DraftStep) -> None:
        auth = step.request.get("auth")
        basic = auth.get("basic") if isinstance(auth, dict) else None
        if basic and (basic["password"] in _NO_PASSWORD or looks_random(basic["username"])):
            # Some APIs take their key as the username.
            basic["username"] = self._secret("key", basic["username"], step.place)
            if basic["password"] in _NO_PASSWORD:
                step.request["auth"] = None
        change = partial(self._field, step.place)
        change_fields(step.request, change)
        # What only its place in the body gives away, as in {"token": {"value": "..."}}.
        for find in credentials_of([step.request.get(key) for key in ("body", "graphql", "multipart", "send")]):
            if is_distinctive(find.text):
                self._draft.credentials.add(find.name, find.text, step.place)
        if auth:
            step.request["auth"] = step.request["auth"] or auth
        for entry in (*step.assertions.get("body", ()), *step.assertions.get("headers", ())):
            name = entry.get("name") or entry["path"]
            for key in entry.keys() & {"equals", "contains", "includes", "oneOf", "not", "each", "any"}:
                entry[key] = changed(Field("member", name, entry[key]), partial(self._expected, step.place, name))
        if conditions := step.assertions.get("that"):
            in_condition = partial(self._in_condition, step.place)
            step.assertions["that"] = [rewritten(text, expression=in_condition) for text in conditions]
        if text := step.assertions.get("bodyText"):
            step.assertions["bodyText"] = changed(Field("text", "", text), change)

    def _expected(self, place: str, subject: str, field: Field) -> Any:
        """Hides an expected value only if it looks like a credential: `errors.password` usually holds a message."""
        if field.name in ("path", "regex") or not _MAY_BE_A_VALUE.fullmatch(as_text(field.value)):
            return field.value
        return self._field(place, field._replace(name=subject) if field.name in MATCHERS else field)

    def _in_condition(self, place: str, code: str) -> str:
        name = next((name for name in _MEMBER.findall(code) if is_credential(name)), "")

        def in_string(string: re.Match[str]) -> str:
            text = unquoted(string[2] or "''")
            hidden = name and sole_expression(self._expected(place, name, Field("member", name, text)))
            return hidden or string[0]

        return placeholder(_OPERAND_STRING.sub(in_string, code))

    def in_variables(self) -> None:
        tables = [(f'environment "{each.name}"', each.values) for each in self._draft.environments]
        tables += [(flow.name, flow.variables) for flow in self._draft.flows]
        known = -1
        # Repeats until no name is added, since a secret variable may use variables that use others.
        while known < len(self._secret_names):
            known = len(self._secret_names)
            for _, values in tables:
                for name, value in values.items():
                    if name in self._secret_names or is_credential(name, as_text(value)):
                        self._secret_names.update([name], _variables_in(value))
        for owner, values in tables:
            for name, value in values.items():
                self.variable_places.append(place := f"{owner}, variable {name}")
                if name not in self._secret_names or isinstance(value, dict | list):
                    values[name] = changed(Field("member", name, value), partial(self._field, place))
                elif value == "":
                    values[name] = self._draft.credentials.ask_for(name, place)
                else:
                    values[name] = self._secret(name, value, place)

    def _field(self, place: str, field: Field) -> Any:
        kind, name, value, _ = field
        if kind == "header" and name.lower() == "cookie" and expressions(value):
            return re.sub(
                r"([^=; ]+)=([^;]*)", lambda pair: f"{pair[1]}={self._secret(pair[1], pair[2], place)}", value
            )
        if kind != "path" and is_credential(name, as_text(value)):
            return self._secret(name, value, place)
        if not isinstance(value, str):
            return value
        return with_embedded_replaced(value, partial(self._secret, place=place))

    def _secret(self, name: str, value: Any, place: str) -> Any:
        add = partial(self._draft.credentials.add, "token" if name.lower() in ("authorization", "bearer") else name)
        if not isinstance(value, str):
            return placeholder(f"{sole_expression(add(as_text(value), place))} | number")
        scheme = match[0] if (match := SCHEME.match(value)) else ""
        value = value.removeprefix(scheme)
        if value == literal_part(value):
            return scheme + (add(value, place) if value.strip() else value)
        self._secret_names.update(_variables_in(value))
        # Short text next to a variable is a prefix or a separator, not a credential.
        shortest = _MIN_PIECE if any(_variables_in(value)) else 1

        def in_string(string: re.Match[str]) -> str:
            text = unquoted(string[2] or "''")
            is_secret = len(text) >= shortest and not SCHEME.fullmatch(text) and "@example.com" not in text
            return expressions(add(text, place))[0] if is_secret else string[0]

        return scheme + rewritten(
            value,
            lambda piece: add(piece, place) if len(piece) >= _MIN_PIECE else piece,
            lambda code: placeholder(_OPERAND_STRING.sub(in_string, code)),
        )


def _replace_everywhere(flow: DraftFlow, draft: Draft) -> None:
    """Replaces the known credentials also where no name marks them, such as in a path."""
    with_placeholders = draft.credentials.with_placeholders

    def in_key(key: str) -> str:
        return with_placeholders(key) if looks_random(key) else key

    flow.variables = map_texts(flow.variables, with_placeholders)
    for step in flow.request_steps:
        step.request |= {
            key: map_texts(part, with_placeholders, in_key)
            for key, part in step.request.items()
            if key not in _SETTINGS
        }
        step.assertions = map_texts(step.assertions, with_placeholders, in_key)
        step.captures = map_texts(step.captures, with_placeholders)
