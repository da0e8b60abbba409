"""Evaluates an expression with a flow's variables. Importing this imports Jinja."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.spelling import nearest
from pytest_klaus.base.values import ABSENT
from pytest_klaus.engine.variables import python_values
from pytest_klaus.engine.variables.lookup import VariablePath, Variables
from pytest_klaus.language.expressions.evaluation import Evaluation
from pytest_klaus.language.expressions.expression import compiled, dotted
from pytest_klaus.language.expressions.kinds import ExpressionError, Missing
from pytest_klaus.language.expressions.secrecy import SecretTracker
from pytest_klaus.language.template import Placeholder
from pytest_klaus.masking.secrets import Secrets


class _Reader:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def read(self, path: VariablePath) -> tuple[Any, VariablePath]:
        value, rest = self._variables.read(path)
        if value is ABSENT:
            return Missing(lambda: self._variables.why_unknown(dotted(path[: len(path) - len(rest)]))), ()
        return value, rest

    def call(self, name: str, arguments: list[Any], named: dict[str, Any], *, has_secret: bool) -> Any:
        if (function := self._variables.function(name)) is ABSENT:
            raise ExpressionError(self._variables.why_unknown(name))
        if not callable(function):
            raise ExpressionError(f'"{name}" is not a function; only one from fixtures or klaus_vars can be called')
        call = partial(python_values.call, name, function, arguments, named, has_secret=has_secret)
        try:
            result = call() if arguments or named else self._variables.generated.of_function(name, call)
        except StepError as error:
            raise ExpressionError(str(error)) from None
        self._variables.learn(name, result)
        return result


def evaluate(placeholder: Placeholder, variables: Variables, secrets: Secrets) -> tuple[Any, bool]:
    """The value, and whether it is a secret so short that masking would miss it inside a word."""
    tracker = SecretTracker(secrets)
    with _evaluation(placeholder, variables, tracker) as evaluation:
        value = evaluation.result()
    return value, tracker.is_short_secret(value)


def judge(placeholder: Placeholder, variables: Variables, secrets: Secrets) -> tuple[bool, dict[str, Any]]:
    with _evaluation(placeholder, variables, SecretTracker(secrets)) as evaluation:
        return evaluation.judgement()


@contextmanager
def _evaluation(placeholder: Placeholder, variables: Variables, tracker: SecretTracker) -> Iterator[Evaluation]:
    name, _, source = placeholder
    try:
        expression = compiled(source, variables.has_value)
    except ExpressionError as error:
        cause = f"{{{{ {source} }}}}: {error}"
        raise StepError(f"{cause}; nor is it a variable's name{_hint(name, variables)}") from None
    try:
        yield Evaluation(expression, _Reader(variables), tracker)
    except ExpressionError as error:
        raise StepError(f"{{{{ {source} }}}}: {error}{_hint(name, variables)}") from None


def _hint(name: str, variables: Variables) -> str:
    """Suggests a variable such as `Price (EUR)`, whose misspelt name would be read as an expression."""
    hint = nearest(name, (known for known in variables.known_names() if not known.isidentifier()))
    return hint and f"; {hint}"
