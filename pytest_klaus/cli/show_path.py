"""klaus history show --path."""

from typing import Any

from pytest_klaus.base.errors import StepError, UsageError
from pytest_klaus.base.values import ABSENT, type_name
from pytest_klaus.compare.record_view import stored_body
from pytest_klaus.console.output import print_json, say
from pytest_klaus.history.entries import Entry
from pytest_klaus.language.paths.basics import Unsound
from pytest_klaus.language.paths.jsonpath import deepest_match, select
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.exchange import missing_body


def print_found(entries: list[Entry], path: str) -> None:
    """One line of JSON for each execution of the step. Raises UsageError."""
    found = [_found(entry.stored_record(), path) for entry in entries if entry.status != "skipped" or len(entries) == 1]
    if len(found) != 1:
        say(f"the step ran {len(found):,} times, and each has a line")
    for value in found:
        print_json(value)


def _found(record: StepRecord, path: str) -> Any:
    document = _document(record)
    try:
        value = select(path, document)
    except StepError as error:
        raise UsageError(str(error)) from None
    if type(value) is Unsound:
        raise UsageError(f"nothing in the response matches {path} ({value.why})")
    if value is ABSENT:
        start, there = deepest_match(path, document)
        what = (
            f"has {', '.join(list(there)[:10]) or 'no members'}"
            if isinstance(there, dict)
            else f"is of the type {type_name(there)}"
        )
        raise UsageError(f"nothing in the response matches {path} ({start} {what})")
    return value


def _document(record: StepRecord) -> Any:
    if record.response is None:
        raise UsageError(f'the step "{record.step}" has no response; its status is {record.status}')
    if (body := stored_body(record)) is ABSENT:
        raise UsageError(f"history does not have the body: {missing_body(record.response) or 'there was none'}")
    return body
