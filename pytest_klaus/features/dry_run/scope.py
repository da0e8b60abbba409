"""Templates in a dry run. What needs a response stays as it is written."""

import re
from typing import Any

from pytest_klaus.base.values import leaves
from pytest_klaus.engine.variables.lookup import HasGenerated, VariablePath
from pytest_klaus.engine.variables.scope import Judgement, Scope
from pytest_klaus.flow.model import Step
from pytest_klaus.language.condition import Condition
from pytest_klaus.language.number_settings import NumberTemplate
from pytest_klaus.language.template import Placeholder

_ONE_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")


def unknown(name: str) -> str:
    """Stands for a value that only a real run has."""
    return f"{{{{{name}}}}}"


def _is_unknown(value: Any) -> bool:
    return isinstance(value, str) and "{{" in value


class _NeedsARealRun(Exception):
    pass


class DryScope(Scope):
    _step: Step | None = None
    _is_first_pass = True

    def answer_with(self, responder: HasGenerated) -> None:
        super().answer_with(responder)
        self._step, self._is_first_pass = getattr(responder, "step", None), getattr(responder, "is_first_pass", True)

    def learn(self, name: str, value: Any) -> None:
        if not (isinstance(value, str) and _ONE_TEMPLATE.fullmatch(value)):
            super().learn(name, value)

    def find(self, name: str) -> Any:
        root = name.partition(".")[0]
        return unknown(name) if root != name and _is_unknown(super().function(root)) else super().find(name)

    def read(self, path: VariablePath) -> tuple[Any, VariablePath]:
        value, rest = super().read(path)
        if any(map(_is_unknown, leaves(value))):
            raise _NeedsARealRun
        return value, rest

    def function(self, name: str) -> Any:
        """The user's function may send something."""
        if callable(found := super().function(name)):
            raise _NeedsARealRun
        return found

    def _evaluated(self, placeholder: Placeholder) -> tuple[Any, bool]:
        try:
            return super()._evaluated(placeholder)
        except _NeedsARealRun:
            return unknown(f" {placeholder.expression} "), False

    def _filtered(self, placeholder: Placeholder) -> Any:
        if placeholder.filters and _is_unknown(value := super()._filtered(placeholder._replace(filters=()))):
            return value
        return super()._filtered(placeholder)

    def typed(self, written: Any) -> Any:
        value, step = super().typed(written), self._step
        return [unknown(step.item_name)] if step and written is step.for_each and _is_unknown(value) else value

    def members(self, template: str) -> dict[str, Any]:
        return {} if _is_unknown(self.typed(template)) else super().members(template)

    def number_text(self, template: NumberTemplate) -> str:
        text = self.text(template.text)
        return str(max(template.kind.least or 1, 1)) if _is_unknown(text) else text

    def compares(self, written: str, found: str, condition: Condition) -> bool:
        return True

    def judge(self, condition: str) -> Judgement:
        """A step that may run is shown, and a `while` once."""
        if self._step and condition is self._step.loop_condition and not self._is_first_pass:
            return Judgement(False, {})
        return Judgement(True, {}) if _is_unknown(self.typed(condition.strip())) else super().judge(condition)
