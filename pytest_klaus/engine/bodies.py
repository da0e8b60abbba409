"""RequestBlock bodies: the bytes to send and the form in which history keeps them."""

import mimetypes
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from urllib3 import encode_multipart_formdata

from pytest_klaus.engine.scope import Scope
from pytest_klaus.errors import StepError
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.requests import Parameters, RequestBlock, Upload
from pytest_klaus.paths import from_os
from pytest_klaus.values import ABSENT, compact, plain_text


class Body(NamedTuple):
    data: bytes | None
    implied_type: str | None
    recorded: Any
    kind: str | None = None


NO_BODY = Body(None, None, ABSENT)

_UNKNOWN_TYPE = "application/octet-stream"
_COMPRESSED_TYPES = {"gzip": "application/gzip", "bzip2": "application/x-bzip2", "xz": "application/x-xz"}


def render_parameters(written: Parameters, scope: Scope) -> Parameters:
    """A list, written or from `{{name | typed}}`, repeats its key."""
    values = scope.value(written)
    return {
        key: list(map(plain_text, value)) if isinstance(value, list) else plain_text(value)
        for key, value in values.items()
    }


def build_body(request: RequestBlock, scope: Scope, project: Project, *, declares_encoding: bool) -> Body:
    """`declares_encoding`: the request has a Content-Encoding header."""
    if request.graphql:
        operation: dict[str, Any] = {"query": scope.text(request.graphql.query)}
        if request.graphql.variables is not None:
            operation["variables"] = scope.value(request.graphql.variables)
        return _json(operation)
    if request.form is not None:
        fields = render_parameters(request.form, scope)
        data = urlencode(fields, doseq=True, errors="replace").encode()
        return Body(data, "application/x-www-form-urlencoded", fields, "form")
    if request.multipart is not None:
        return _multipart(request, scope, project)
    if request.body_file:
        path, data = _read(request, scope.text(request.body_file), project)
        recorded = {"file": from_os(path.name), "size": len(data)}
        return Body(data, _guessed_type(path.name, declares_encoding=declares_encoding), recorded, "file")
    if request.body is ABSENT:
        return NO_BODY
    value = scope.value(request.body)
    return Body(value.encode("utf-8", "replace"), None, value) if isinstance(value, str) else _json(value)


def _json(value: Any) -> Body:
    return Body(compact(value).encode(), "application/json", value)


def _multipart(request: RequestBlock, scope: Scope, project: Project) -> Body:
    fields: dict[str, Any] = {}
    recorded: dict[str, Any] = {}
    for name, part in scope.keys(request.multipart or {}).items():
        if isinstance(part, Upload):
            path, data = _read(request, scope.text(part.file), project)
            filename = from_os(path.name) if part.filename is None else scope.text(part.filename)
            content_type = scope.text(part.content_type) if part.content_type else _guessed_type(filename)
            if not content_type.isprintable():
                raise StepError(f'the content type of the upload "{name}" holds a control character')
            fields[name], recorded[name] = (filename, data, content_type), {"file": filename, "size": len(data)}
        else:
            recorded[name] = scope.text(part)
            fields[name] = recorded[name].encode("utf-8", "replace")
    data, content_type = encode_multipart_formdata(fields)
    return Body(data, content_type, recorded, "multipart")


def _read(request: RequestBlock, name: str, project: Project) -> tuple[Path, bytes]:
    try:
        path = project.upload(name, request.node.source.path)
        return path, path.read_bytes()
    except ValueError as error:
        raise StepError(f"cannot upload: {error}") from None
    except OSError as error:
        raise StepError(f'cannot upload "{name}": {error.strerror}') from None


def _guessed_type(filename: str, *, declares_encoding: bool = False) -> str:
    """`rows.csv.gz` is CSV only to a server that is told to decompress it."""
    # mimetypes reads a name as a URL, in which `#`, `?` and `data:` mean something.
    content_type, compression = mimetypes.guess_type(quote(filename, errors="replace"))
    if compression and not declares_encoding:
        return _COMPRESSED_TYPES.get(compression, _UNKNOWN_TYPE)
    return content_type or _UNKNOWN_TYPE
