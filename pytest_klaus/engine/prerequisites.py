"""The flows that others need. One execution serves all the tests for which it would read the same values."""

import threading
from collections.abc import Callable, Hashable

from pytest_klaus.engine.execution import Execution
from pytest_klaus.flow.cases import Case


class Prerequisites:
    def __init__(self) -> None:
        self._executions: dict[Case, dict[Hashable, Execution]] = {}
        self._locks: dict[tuple[Case, Hashable], threading.Lock] = {}

    def __contains__(self, case: Case) -> bool:
        return case in self._executions

    def add(self, case: Case) -> None:
        self._executions.setdefault(case, {})

    def shared(self, case: Case, inputs: Hashable, execute: Callable[[], Execution]) -> Execution:
        with self._locks.setdefault((case, inputs), threading.Lock()):
            executions = self._executions[case]
            if (execution := executions.get(inputs)) is None:
                execution = executions[inputs] = execute()
            return execution

    def forget_failures(self, case: Case) -> None:
        executions = self._executions.get(case, {})
        for inputs, execution in list(executions.items()):
            if execution.went_wrong:
                del executions[inputs]
