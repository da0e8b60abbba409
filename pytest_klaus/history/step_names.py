"""Which steps `--step NAME` means."""

from collections.abc import Iterable

from pytest_klaus.base.errors import UsageError
from pytest_klaus.model.identity import without_loop_numbers

_NAMES_LISTED = 8


def steps_named(name: str, known: Iterable[str]) -> set[str]:
    """`name` itself if a step has it, or else the one name that ends in " / NAME". Raises UsageError if several do.

    An inner step of a loop has a name for each iteration, and these count as one.
    """
    names = set(known)
    if name in names:
        return {name}
    found = {other for other in names if other.endswith(f" / {name}")}
    if len(distinct := sorted(set(map(without_loop_numbers, found)))) > 1:
        # Whole names are listed, so that each can be given to --step as it is.
        examples = {without_loop_numbers(other): other for other in sorted(found, reverse=True)}
        raise UsageError(f'"{name}" is ambiguous: it ends the names {name_list(examples[key] for key in distinct)}')
    return found


def name_list(known: Iterable[str]) -> str:
    names = list(dict.fromkeys(known))
    return ", ".join(names[:_NAMES_LISTED]) + (", ..." if names[_NAMES_LISTED:] else "")
