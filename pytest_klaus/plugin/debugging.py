"""--klaus-until and --klaus-show."""

from collections.abc import Collection

import pytest

from pytest_klaus.engine.credential_removal import without_credentials
from pytest_klaus.engine.masking import for_logs
from pytest_klaus.flow.cases import Case
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.records import StepRecord
from pytest_klaus.render.step_in_full import step_in_full
from pytest_klaus.render.text import printable
from pytest_klaus.spelling import nearest


def cases_until(step: str, cases: Collection[Case]) -> dict[Case, str]:
    """The cases that have the step. If none has, that is a usage error, since the user meant to stop early."""
    found = {case: step for case in cases if any(other.name == step for other in case.flow.steps)}
    if not found:
        hint = nearest(step, {other.name for case in cases for other in case.flow.steps})
        raise pytest.UsageError(printable(f'--klaus-until: no selected flow has a step "{step}"{hint and "; "}{hint}'))
    return found


class ShownSteps:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._credentials = Secrets()

    def text(self, case: Case, record: StepRecord) -> str:
        fit_for_logs = for_logs(record, self._secrets, case.config.mask)
        return step_in_full(without_credentials(fit_for_logs, self._credentials))
