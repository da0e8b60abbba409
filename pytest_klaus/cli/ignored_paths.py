"""What `klaus diff --ignore-path` and `--ignore-header` leave out."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from pytest_klaus.base.errors import UsageError
from pytest_klaus.compare.differences import Difference
from pytest_klaus.compare.record_view import RecordView, in_new, in_old
from pytest_klaus.language.paths.queries import locations
from pytest_klaus.model.records import StepRecord

_Keys = tuple[str | int, ...]

# A path as `diff` prints it. Any other is a JSONPath into the body.
_AS_PRINTED = re.compile(r"(?:response|events)(?:[.\[]|$)|status$")
# A value that was too large to store is compared as these fields.
_OF_A_CUT = re.compile(r"(?<=^body|^text|^data)(?:Size|Start|Sha256)$")


class Ignored:
    def __init__(self, paths: Iterable[str], headers: Iterable[str]) -> None:
        """Raises UsageError."""
        self._paths = list(paths)
        self._headers = [name.lower() for name in headers]
        # The paths that have matched nothing so far.
        self.unused = dict.fromkeys(self._paths)
        for path in self._paths:
            try:
                locations(path, None)
            except ValueError as error:
                raise UsageError(f"--ignore-path {path}: {error}") from None

    def without(self, found: list[Difference], before: StepRecord, after: StepRecord) -> list[Difference]:
        if not (self._headers or (self._paths and (found or self.unused))):
            return found
        old, new = (set(self._places(RecordView(record).fields)) for record in (before, after))

        def is_ignored(change: Difference) -> bool:
            keys, places = (in_old(change.keys), old) if change.kind == "removed" else (in_new(change.keys), new)
            if keys[:2] == ("response", "headers") and any(fnmatchcase(str(keys[-1]), n) for n in self._headers):
                return True
            if len(keys) == (3 if keys[0] == "events" else 2):
                keys = (*keys[:-1], _OF_A_CUT.sub("", str(keys[-1])))
            return any(keys[:end] in places for end in range(len(keys) + 1))

        return [change for change in found if not is_ignored(change)]

    def _places(self, fields: dict[str, Any]) -> Iterator[_Keys]:
        for path in self._paths:
            for keys in _matches(path, fields):
                self.unused.pop(path, None)
                yield keys


def _matches(path: str, fields: dict[str, Any]) -> Iterator[_Keys]:
    if _AS_PRINTED.match(path):
        yield from locations(path, fields)
    elif isinstance(events := fields.get("events"), list):
        # As in a snapshot: into the list of events, or of their data.
        yield from (("events", *keys) for keys in locations(path, events))
        data = [event["data"] for event in events]
        yield from (("events", keys[0], "data", *keys[1:]) for keys in locations(path, data) if keys)
    elif "response" in fields:
        path = re.sub(r"^body(?=[.\[]|$)", "$", path)
        yield from (("response", "body", *keys) for keys in locations(path, fields["response"]["body"]))
