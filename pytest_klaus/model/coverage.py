"""Which operations of its OpenAPI documents a run reached, and with which statuses."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from pytest_klaus.base.values import counted
from pytest_klaus.model.coverage_records import FlowCoverage, Listing, OpenApiUse

_EXAMPLES = 3


def entry_for(status: int, documented: Collection[str]) -> str | None:
    """The documented status that stands for `status`: its own, its range, or the default."""
    return next((entry for entry in (str(status), f"{status // 100}XX", "default") if entry in documented), None)


@dataclass(eq=False)
class OperationCoverage:
    source: str
    name: str
    documented: list[str]
    seen: set[int] = field(default_factory=set)
    # Can be true with `seen` empty: history does not keep the status of a redirect that was followed.
    is_covered: bool = False

    def add(self, status: int | None) -> None:
        self.is_covered = True
        self.seen.update([status] if status else [])

    @property
    def undocumented(self) -> list[int]:
        return sorted(status for status in self.seen if entry_for(status, self.documented) is None)

    @property
    def unseen(self) -> list[str]:
        seen = {entry_for(status, self.documented) for status in self.seen}
        return [entry for entry in self.documented if entry not in seen]


class Coverage:
    def __init__(self) -> None:
        # The requests that matched no operation.
        self.undocumented: dict[str, None] = {}
        self._operations: dict[tuple[str, str, int], OperationCoverage] = {}

    @classmethod
    def of(cls, use: OpenApiUse, flows: Iterable[FlowCoverage]) -> "Coverage":
        coverage = cls()
        listed = {document.key: coverage.add_document(document.source, document.listing) for document in use.documents}
        for flow in flows:
            coverage.undocumented |= dict.fromkeys(flow.undocumented)
            for key, pairs in flow.reached.items():
                for position, status in pairs:
                    if 0 <= position < len(listed.get(key, ())):
                        listed[key][position].add(status)
        return coverage

    def add_document(self, source: str, listing: Listing) -> list[OperationCoverage]:
        """Shards or environments may get two versions of one document. An operation that is in both counts once."""
        operations = []
        # Masking can give two operations one name.
        namesakes: Counter[str] = Counter()
        for name, documented in listing:
            namesakes[name] += 1
            known = self._operations.setdefault((source, name, namesakes[name]), OperationCoverage(source, name, []))
            known.documented += (entry for entry in documented if entry not in known.documented)
            operations.append(known)
        return operations

    @property
    def operations(self) -> list[OperationCoverage]:
        """In the order of their documents."""
        return list(self._operations.values())

    @property
    def total(self) -> int:
        return len(self._operations)

    @property
    def covered(self) -> int:
        return sum(operation.is_covered for operation in self._operations.values())

    @property
    def percent(self) -> float:
        """Rounded down, so that 100 means all."""
        tenths = self.covered * 1000 // max(self.total, 1)
        return tenths / 10 if tenths % 10 else tenths // 10

    @property
    def in_words(self) -> str:
        return f"{self.covered:,} of {counted(self.total, 'operation')} reached ({self.percent}%)"

    def titles(self) -> dict[OperationCoverage, str]:
        """Each name, with its source where two documents have it."""
        sources = Counter(name for _, name, number in self._operations if number == 1)
        return {o: f"{o.name} ({o.source})" if sources[o.name] > 1 else o.name for o in self._operations.values()}

    def shortfall(self, minimum: float | None) -> str | None:
        """Why the run fails, if it does."""
        if not self.covered:
            why = "no HTTP response came"
            if examples := ", ".join(list(self.undocumented)[:_EXAMPLES]):
                why = f'compare the document\'s paths and "servers" with {examples}'
            return f"openapi: no request matched an operation, so nothing was checked: {why}"
        if minimum is not None and self.covered * 100 / self.total < minimum:
            return f"openapi: {self.in_words}, which is below the minimum of {minimum:g}%"
        return None
