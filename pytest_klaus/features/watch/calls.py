"""One request that a test's client sends, in terms that do not depend on the client."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_klaus.compare.routes import Route
from pytest_klaus.transport.base import DEFAULT_MAX_BYTES

# Set while a client is sending, and inherited by the app that answers: what that sends is not the test's.
UNDER_WAY: ContextVar["Call | None"] = ContextVar("klaus_call", default=None)


class App(NamedTuple):
    itself: object
    # What tells it from another app with the same routes.
    name: str = ""
    # Gives the body at a path, where the app serves its OpenAPI document; None if there is none.
    document: Callable[[str], str | None] = lambda path: None


@dataclass(eq=False, repr=False)
class Call:
    """Filled in by a client's module. It holds real values, but none of the client's objects."""

    started: float = 0
    seconds: float = 0
    # The files and lines of the user's code that sent it, innermost first.
    callers: tuple[tuple[str, int], ...] = ()
    method: str = ""
    url: str = ""
    headers: list[tuple[str, str]] = field(default_factory=list)
    # None if it was a stream, which only the client may read.
    body: bytes | None = b""
    status: int = 0
    response_headers: list[tuple[str, str]] = field(default_factory=list)
    # None unless all of it has been read.
    content: bytes | None = None
    is_compressed: bool = False
    error: str | None = None
    traceback: str | None = None
    # Set if an app in this process answered.
    app: App | None = None
    route: Route | None = None
    # As far as the request alone tells it.
    operation: str = ""
    # The redirects and challenges before it, if the client took them within one call.
    earlier: list["Call"] = field(default_factory=list)
    # What Flask has matched, by path.
    routes: dict[str, Route] = field(default_factory=dict)
    # The ASGI scopes that Starlette's routers have seen.
    scopes: list[Mapping[str, Any]] = field(default_factory=list)

    def reading(self, chunks: Iterable[Any]) -> Iterator[Any]:
        """Passes a body on as the test asks for it, and keeps it if the test gets to its end."""
        kept, iterator = _Kept(), iter(chunks)
        while True:
            # A WSGI app goes on answering in here.
            token = UNDER_WAY.set(self)
            try:
                chunk = next(iterator)
            except StopIteration:
                self.content = kept.content()
                return
            finally:
                UNDER_WAY.reset(token)
            yield kept.add(chunk)

    async def reading_async(self, chunks: Any) -> AsyncIterator[Any]:
        kept = _Kept()
        try:
            async for chunk in chunks:
                yield kept.add(chunk)
            self.content = kept.content()
        finally:
            await chunks.aclose()


class _Kept:
    def __init__(self) -> None:
        self._content: bytearray | None = bytearray()

    def add(self, chunk: Any) -> Any:
        if self._content is not None and isinstance(chunk, bytes) and len(self._content) < DEFAULT_MAX_BYTES:
            self._content += chunk
        else:
            self._content = None
        return chunk

    def content(self) -> bytes | None:
        return None if self._content is None else bytes(self._content)
