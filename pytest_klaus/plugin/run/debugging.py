"""--klaus-until."""

from collections.abc import Collection

import pytest

from pytest_klaus.base.spelling import nearest
from pytest_klaus.flow.cases import Case
from pytest_klaus.render.text import printable


def cases_until(step: str, cases: Collection[Case]) -> dict[Case, str]:
    """The cases that have the step. If none has, that is a usage error, since the user meant to stop early."""
    found = {case: step for case in cases if any(other.name == step for other in case.flow.steps)}
    if not found:
        hint = nearest(step, {other.name for case in cases for other in case.flow.steps})
        raise pytest.UsageError(printable(f'--klaus-until: no selected flow has a step "{step}"{hint and "; "}{hint}'))
    return found
