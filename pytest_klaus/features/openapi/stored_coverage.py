"""`klaus coverage`: counts a stored run's requests against documents, even if the run did not use them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from pytest_klaus.base.urls import URL
from pytest_klaus.features.openapi.document import Document
from pytest_klaus.features.openapi.routes import Routes, best_match, request_name
from pytest_klaus.model.coverage import Coverage, OperationCoverage
from pytest_klaus.model.records import MASK, StepRecord

_NEVER_CHANGED_BY_A_REDIRECT = ("GET", "HEAD")


def stored_coverage(
    documents: Mapping[str, Document], steps: Iterable[StepRecord], logged: Coverage | None
) -> Coverage:
    """`documents` is keyed by file name or URL. `logged` is what the run itself counted."""
    counter = _Counter(documents)
    for step in steps:
        counter.add(step)
    # Only the run saw the statuses of the redirects that it followed.
    seen = {(operation.source, operation.name): operation.seen for operation in logged.operations} if logged else {}
    for operation in counter.coverage.operations:
        for status in seen.get((operation.source, operation.name), ()):
            operation.add(status)
    return counter.coverage


class _Counter:
    def __init__(self, documents: Mapping[str, Document]) -> None:
        self.coverage = Coverage()
        self._routes = [Routes(document) for document in documents.values()]
        self._operations = [
            self.coverage.add_document(source, [(found.name, list(found.responses)) for found in document.operations])
            for source, document in documents.items()
        ]
        self._by_name = {operation.name: operation for operation in reversed(self.coverage.operations)}
        self._find = cache(self._operation_for)

    def add(self, step: StepRecord) -> None:
        if not (step.request and step.response and step.kind in ("http", "sse")):
            return
        method, first_url = step.request.method.upper(), step.request.url
        if not step.redirects:
            self._count(self._find(method, first_url, step.operation), step.response.status, method, first_url)
            return
        self._count(self._find(method, first_url, None), None, method, first_url)
        # A redirect may have made a GET of the request. If both methods are documented, the line must tell which.
        methods = {method} if method in _NEVER_CHANGED_BY_A_REDIRECT else {method, "GET"}
        methods = {step.operation.partition(" ")[0]} if step.operation else methods
        found = list(filter(None, (self._find(one, step.redirects[-1], step.operation) for one in methods)))
        if len(found) == 1:
            found[0].add(step.response.status)

    def _count(self, operation: OperationCoverage | None, status: int | None, method: str, url: str) -> None:
        if operation:
            operation.add(status)
        else:
            self.coverage.undocumented[request_name(method, url)] = None

    def _operation_for(self, method: str, url: str, recorded: str | None) -> OperationCoverage | None:
        """The document may have changed since the run, so the line's own operation counts only for a masked URL."""
        match = best_match(self._routes, method, url if URL.match(url) else f"http://{url}")
        found = self._operations[match[0]][match[1]] if match else None
        if MASK not in url.partition("?")[0]:
            return found
        if recorded and (named := self._named(recorded)):
            return named
        # The mask may hide all of the path.
        if "/" not in url.partition("?")[0].rpartition("://")[2]:
            return None
        # `***/users` is more likely `/v1/users` than `/{name}`.
        if found and _has_fixed_text(found.name):
            return found
        for operations, routes in zip(self._operations, self._routes, strict=True):
            if (position := routes.guess(method, url)) is not None:
                return operations[position]
        return found

    def _named(self, recorded: str) -> OperationCoverage | None:
        """The recorded name may be masked too, if a secret equals a word of the operation's path."""
        if MASK not in recorded:
            return self._by_name.get(recorded)
        pattern = re.compile("[^{}]+".join(map(re.escape, recorded.split(MASK))))
        fitting = [operation for name, operation in self._by_name.items() if pattern.fullmatch(name)]
        return fitting[0] if len(fitting) == 1 else None


def _has_fixed_text(name: str) -> bool:
    return any(segment and "{" not in segment for segment in name.split("/")[1:])
