"""Fills the templates that stand where a definition takes a number, or a name such as a header's."""

from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import as_number, brief
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.definition import HTTP_TOKEN, Definition
from pytest_klaus.language.number_settings import NumberTemplate

D = TypeVar("D", bound=Definition)
N = TypeVar("N")


class TemplateFiller(Protocol):
    def text(self, template: str) -> str: ...

    def number_text(self, template: NumberTemplate) -> str: ...


def with_numbers(definition: D, scope: TemplateFiller) -> D:
    """`definition` with a number for each such template, at any depth. Raises StepError."""
    # The flag was set when the step was read, before `use` merged in the parts of another file.
    if definition.has_number_templates or getattr(definition, "use", None):
        filled: D = _filled(definition, scope)
        return filled
    return definition


def number(setting: N, scope: TemplateFiller) -> N:
    """One setting, filled if it is a template. Raises StepError."""
    filled: N = _number(setting, scope) if isinstance(setting, NumberTemplate) else setting
    return filled


def token(typed: str, what: str, scope: Scope) -> str:
    """Fills a method or a header's name, and checks that it is an HTTP token. Raises StepError."""
    name = scope.text(typed)
    if name != typed and not HTTP_TOKEN.fullmatch(name):
        raise StepError(f'{what} "{typed}" came out as "{name}", which is not a valid one')
    if name != typed:
        scope.learn_in_any_case(name)
    return name


def _filled(value: Any, scope: TemplateFiller) -> Any:
    if isinstance(value, Definition):
        return replace(value, **{name: _filled(getattr(value, name), scope) for name in value.__struct_fields__})
    if type(value) is dict:
        return {key: _filled(member, scope) for key, member in value.items()}
    return [_filled(item, scope) for item in value] if type(value) is list else number(value, scope)


def _number(template: NumberTemplate, scope: TemplateFiller) -> Any:
    text, kind = scope.number_text(template), template.kind
    found = as_number(text)
    if found is None or not kind.has(found):
        wanted = kind.noun
    elif not kind.allows(found):
        wanted = kind.bounds
    else:
        return int(found) if kind.is_whole else found
    raise StepError(f"{template.key} must be {wanted}, but {template.text} came out as {brief(text)}")
