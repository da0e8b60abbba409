"""What the run log keeps of OpenAPI: enough to tell a run's coverage without its documents or its steps."""

import base64
import hashlib
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, convert

from pytest_klaus.base.values import dump_json, parse_line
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
