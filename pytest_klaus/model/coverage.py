"""OpenAPI coverage: what the run log keeps of it, and how a run's is told from that, without documents or steps."""

import base64
import hashlib
import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, convert

from pytest_klaus.base.values import counted, dump_json, parse_line
from pytest_klaus.model.records import Recorded, always_written, doc

# Each operation's name, such as "GET /users/{id}", and its documented statuses.
Listing = list[tuple[str, list[str]]]

_MAX_LISTING_BYTES = 2**24


class RecordedDocument(Recorded):
    """An OpenAPI document that responses were checked against. It is masked before it is packed."""

    key: Annotated[str, doc("A digest of the other fields.")]
    source: Annotated[str, doc("Its file, or its URL with the templates as written.")]
    operations: Annotated[str, doc("Base64 of zlib of the JSON [[operation, [status, ...]], ...].")]

    @classmethod
    def of(cls, source: str, listing: Listing) -> "RecordedDocument":
        """The listing is compressed: that of a large API would add 100 KB to the log with every run."""
        packed = base64.b64encode(zlib.compress(dump_json(listing), 9)).decode()
        return cls(hashlib.blake2b(dump_json([source, listing]), digest_size=6).hexdigest(), source, packed)

    @property
    def listing(self) -> Listing:
        """Empty if it is damaged."""
        return _unpacked(self.operations)


@lru_cache(maxsize=32)
def _unpacked(packed: str) -> Listing:
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(packed), _MAX_LISTING_BYTES)
        return convert(parse_line(data), Listing)
    except (ValueError, zlib.error):
        return []


class OpenApiUse(Recorded):
    """How a part used OpenAPI."""

    documents: Annotated[list[RecordedDocument], doc("Those that it could read.")] = always_written([])
    minimum: Annotated[Annotated[float, Meta(ge=0, le=100)] | None, doc("The coverage to reach, in percent.")] = None

    @classmethod
    def joined(cls, uses: Iterable["OpenApiUse | None"]) -> "OpenApiUse | None":
        if not (given := [use for use in uses if use is not None]):
            return None
        documents = {document.key: document for use in given for document in use.documents}
        minimum = max((use.minimum for use in given if use.minimum is not None), default=None)
        return cls(list(documents.values()), minimum)


class FlowCoverage(Recorded):
    """What one execution of a flow reached."""

    reached: Annotated[
        dict[str, list[tuple[int, int]]], doc("By a document's key: pairs of an operation's position and a status.")
    ] = {}
    undocumented: Annotated[list[str], doc("The first requests that matched no operation, as METHOD /path.")] = []
    waived: Annotated[int, doc("How many violations run.openapiIgnore let pass.")] = 0


_EXAMPLES = 3


def entry_for(status: int, documented: Collection[str]) -> str | None:
    """The documented status that stands for `status`: its own, its range, or the default."""
    return next((entry for entry in (str(status), f"{status // 100}XX", "default") if entry in documented), None)


def is_server_error(status: int) -> bool:
    return status >= 500


@dataclass(eq=False)
class OperationCoverage:
    source: str
    name: str
    documented: list[str]
    seen: set[int] = field(default_factory=set)
    # Can be true with `seen` empty: history does not keep the status of a redirect that was followed.
    is_covered: bool = False

    def add(self, status: int | None) -> None:
        self.is_covered |= not (status and is_server_error(status) and entry_for(status, self.documented) is None)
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
        self.waived = 0
        self._operations: dict[tuple[str, str, int], OperationCoverage] = {}

    @classmethod
    def of(cls, use: OpenApiUse, flows: Iterable[FlowCoverage]) -> "Coverage":
        coverage = cls()
        listed = {document.key: coverage.add_document(document.source, document.listing) for document in use.documents}
        for flow in flows:
            coverage.undocumented |= dict.fromkeys(flow.undocumented)
            coverage.waived += flow.waived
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
        if not any(operation.is_covered or operation.seen for operation in self._operations.values()):
            why = "no HTTP response came"
            if examples := ", ".join(list(self.undocumented)[:_EXAMPLES]):
                why = f'compare the document\'s paths and "servers" with {examples}'
            return f"openapi: no request matched an operation, so nothing was checked: {why}"
        if minimum is not None and self.covered * 100 / self.total < minimum:
            return f"openapi: {self.in_words}, which is below the minimum of {minimum:g}%"
        return None
