"""A request as a WSGI environ has it, which is how the clients of Werkzeug and Django hand it over."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from pytest_klaus.features.watch.calls import Call


def describe(call: Call, environ: Mapping[str, Any]) -> None:
    path = str(environ.get("SCRIPT_NAME", "")) + str(environ.get("PATH_INFO", ""))
    host = environ.get("HTTP_HOST") or environ.get("SERVER_NAME", "testserver")
    query = environ.get("QUERY_STRING") or ""
    call.method = environ.get("REQUEST_METHOD", "GET")
    call.url = url(environ.get("wsgi.url_scheme", "http"), host, path, query)
    call.headers = [
        (name.removeprefix("HTTP_").replace("_", "-").title(), str(value))
        for name, value in environ.items()
        if (name.startswith("HTTP_") or name == "CONTENT_TYPE") and value
    ]


def url(scheme: str, host: str, path: str, query: str | bytes) -> str:
    """`path` and `query` are bytes, or Latin-1 text for them."""
    query = query if isinstance(query, bytes) else query.encode("latin-1", "replace")
    target = quote(path.encode("latin-1", "replace"), safe="/:@!$&'()*+,;=")
    return f"{scheme}://{host}{target}{'?' if query else ''}{quote(query, safe='%/:@!$&?()*+,;=[]')}"
