"""What pytest offers no public way to do, or to tell, about fixtures and their parameters.

Leans on giving a collected `Function` a subclass, and on the words of two errors: pytest parametrizes only the items
that it makes itself, and has no types for those errors.
"""

from typing import TypeVar, cast

import pytest

F = TypeVar("F", bound=pytest.Function)


def as_subclass(items: list[pytest.Function], subclass: type[F]) -> list[F]:
    """pytest parametrizes only the items that it makes itself. Raises TypeError if they cannot be changed."""
    for item in items:
        item.__class__ = subclass
    return cast(list[F], items)


def is_scope_mismatch(error: BaseException) -> bool:
    """Whether a fixture asked for a narrower one. If pytest rewords this, the user sees its own error."""
    return str(error).startswith("ScopeMismatch")


def lacks_a_parameter(report: pytest.TestReport) -> bool:
    """Whether a fixture with `params` was asked for only as the test ran. If pytest rewords this, a hint is lost."""
    return "has no parameter defined for test" in report.longreprtext[:200]
