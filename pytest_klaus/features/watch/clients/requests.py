"""requests. Each hop goes through its adapter."""

from typing import Any
from weakref import WeakKeyDictionary

from pytest_klaus.features.watch.calls import Call
from pytest_klaus.features.watch.patches import Patches, Sending

# The session reads a body only after the adapter has returned.
_unread: WeakKeyDictionary[Any, Call] = WeakKeyDictionary()


class Send(Sending):
    def before(self) -> None:
        call, request = self.call, self.argument("request")
        call.method, call.url = request.method, request.url
        call.headers = [(_text(name), _text(value)) for name, value in request.headers.items()]
        body = request.body or b""
        call.body = body.encode("utf-8", "replace") if isinstance(body, str) else body if type(body) is bytes else None

    def answered(self, response: Any) -> Any:
        # Unlike those of the response, these keep repeats apart.
        headers = getattr(response.raw, "headers", None) or response.headers
        self.call.status, self.call.response_headers = response.status_code, list(headers.items())
        _unread[response] = self.call
        return response


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _noting_body(original: Any) -> Any:
    def iter_content(response: Any, *arguments: Any, **keywords: Any) -> Any:
        chunks = original(response, *arguments, **keywords)
        call = _unread.pop(response, None) if _unread else None
        return call.reading(chunks) if call else chunks

    return iter_content


def watch(requests: Any, patches: Patches) -> None:
    patches.around(requests.adapters.HTTPAdapter, "send", Send)
    patches.replace(requests.Response, "iter_content", _noting_body)
