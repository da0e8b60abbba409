"""Werkzeug's test client, on which Flask's is built."""

import io
from functools import partial
from itertools import chain
from typing import Any

from pytest_klaus.features.watch.calls import App
from pytest_klaus.features.watch.clients import wsgi
from pytest_klaus.features.watch.patches import Patches, Sending


def watch(test: Any, patches: Patches) -> None:
    def document(app: Any, path: str) -> str | None:
        response = test.Client(app).get(path, buffered=True)
        return str(response.text) if response.status_code == 200 else None

    class RunApp(Sending):
        def before(self) -> None:
            app = self.client.application
            self.call.app = App(app, str(getattr(app, "name", "")), partial(document, app))
            self.call.body = _body(self.argument("environ").get("wsgi.input"))

        def raised(self) -> None:
            # Only now, since the client adds its cookies.
            wsgi.describe(self.call, self.argument("environ"))

        def answered(self, result: Any) -> Any:
            self.raised()
            call, (chunks, status, headers) = self.call, result
            call.status, call.response_headers, call.is_compressed = int(status[:3]), headers.to_wsgi_list(), True
            if isinstance(chunks, list):
                call.content = b"".join(chunks) if all(isinstance(chunk, bytes) for chunk in chunks) else None
                return result
            # The client has taken the first chunk from the app already. It is mostly the whole body.
            first = next(chunks, None)
            rest: Any = chunks if first is None else chain([first], chunks)
            if first is None or (isinstance(first, bytes) and str(len(first)) == headers.get("content-length")):
                call.content = first or b""
            else:
                rest = call.reading(rest)
            closes = hasattr(chunks, "close") and rest is not chunks
            return test.ClosingIterator(rest, chunks.close) if closes else rest, status, headers

    patches.around(test.Client, "run_wsgi_app", RunApp)


def _body(stream: Any) -> bytes | None:
    """None for a stream of the test's own, which must not be disturbed."""
    if stream is None:
        return b""
    if type(stream) not in (io.BytesIO, io.BufferedRandom) or stream.closed:
        return None
    position = stream.tell()
    data: bytes = stream.read()
    stream.seek(position)
    return data
