"""A step that calls the value of a pytest fixture. What it returns is the body.

Leans on the words of pytest-timeout's failure, which must end the flow and not just fail the step.
"""

import inspect
import time
from typing import Any

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.tracebacks import exception_text
from pytest_klaus.base.values import ABSENT, for_python
from pytest_klaus.engine.checks.results import Result, result
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.steps.base import Action
from pytest_klaus.engine.variables.python_values import result_as_json
from pytest_klaus.flow.model import Step
from pytest_klaus.model.records import RecordedRequest
from pytest_klaus.transport.deadline import Stop, Stopped

# How pytest-timeout's failure starts, before and since its version 2.4.
_OF_PYTEST_TIMEOUT = ("Timeout >", "Timeout (>")


class CallAction(Action):
    def __init__(self, step: Step, context: Context) -> None:
        super().__init__(step, context)
        self._name = step.call or ""
        self._function: Any = context.python.fixtures.get(self._name)
        self._arguments: dict[str, Any] = {}

    def prepare(self) -> None:
        self._arguments = self.context.scope.typed(self.step.arguments)
        self.exchange.request = RecordedRequest("CALL", self._name, body=self._arguments)
        for name, value in self._arguments.items():
            self.context.scope.learn(name, value)

    def connect(self, stop: Stop) -> None:
        if start_app := self.context.python.start_app:
            start_app(stop)
        if self.context.read_only:
            self.context.refuse(f'the call of "{self._name}"')
        if not callable(self._function):
            raise StepError(
                f'the fixture "{self._name}" must give a function to call, but gave {type(self._function).__name__};'
                " return a function from it, or name it under fixtures to use its value"
            )
        self._check_arguments(self._arguments)

    def _check_arguments(self, arguments: dict[str, Any]) -> None:
        try:
            signature = inspect.signature(self._function)
        except (TypeError, ValueError):
            return
        try:
            signature.bind(**arguments)
        except TypeError as error:
            takes = ", ".join(signature.parameters) or "no arguments"
            raise StepError(f'"with" does not fit "{self._name}": {error}; it takes {takes}') from None

    def perform(self, stop: Stop) -> list[Result]:
        started = time.perf_counter()
        try:
            returned = self._function(**for_python(self._arguments))
            if inspect.isawaitable(returned):
                returned = self.context.python.wait(self._name, returned, stop)
        except BaseException as error:
            return self._raised(error)
        finally:
            self.exchange.duration_ms = round((time.perf_counter() - started) * 1000, 2)
        try:
            self.exchange.value = result_as_json(returned)
        except ValueError as error:
            raise StepError(
                f'"{self._name}" returned {error}, which JSON cannot hold; return dicts and lists'
            ) from None
        except Exception as error:
            # A generator or a lazy query does its work only now.
            return self._raised(error)
        return []

    def _raised(self, error: BaseException) -> list[Result]:
        # pytest's own outcomes are recognised by name, since the engine does not import pytest.
        of_pytest = type(error).__name__ if type(error).__module__ in ("builtins", "_pytest.outcomes") else ""
        is_timeout = of_pytest == "Failed" and str(error).startswith(_OF_PYTEST_TIMEOUT)
        if isinstance(error, KeyboardInterrupt | Stopped) or of_pytest == "Exit" or is_timeout:
            raise error
        self.exchange.response.tracebacks.append(exception_text(error, self.context.case.project.working_folder))
        if isinstance(error, AssertionError) or of_pytest == "Failed":
            self.is_cut_short = True
            message = f"{self._name}: {str(error) or 'an assert failed'}"
            return [result(self.step, "call", "call", False, ABSENT, ABSENT, message)]
        raise StepError(f'"{self._name}" raised {type(error).__name__}{f": {error}" if str(error) else ""}') from None
