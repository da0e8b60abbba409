"""Request bodies: the bytes to send, and the form in which history keeps them."""

import hashlib
import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from urllib3 import encode_multipart_formdata

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.urls import form_text
from pytest_klaus.base.values import ABSENT, compact, plain_text
from pytest_klaus.engine.variables.scope import Scope
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.requests import Fields, Part, RequestBlock


class Body(NamedTuple):
    data: bytes | None
    implied_type: str | None
    recorded: Any
    kind: str | None = None
    # The bytes of the files in it.
    uploads: Sequence[bytes] = ()

    @property
    def upload_sha256(self) -> str | None:
        return hashlib.sha256(b"".join(self.uploads)).hexdigest() if self.uploads else None


NO_BODY = Body(None, None, ABSENT)

_UNKNOWN_TYPE = "application/octet-stream"
_COMPRESSED_TYPES = {"gzip": "application/gzip", "bzip2": "application/x-bzip2", "xz": "application/x-xz"}


def render_parameters(written: Mapping[str, Any] | str, scope: Scope) -> Fields:
    """A list, written or from `{{name | typed}}`, repeats its key. A value's template that gives null sends "null"."""
    if isinstance(written, str):
        return {key: None if value is None else as_texts(value) for key, value in scope.members(written).items()}
    return {key: None if given is None else as_texts(scope.value(given)) for key, given in scope.keys(written).items()}


def as_texts(value: Any) -> str | list[str]:
    return list(map(plain_text, value)) if isinstance(value, list) else plain_text(value)


def build_body(request: RequestBlock, scope: Scope, project: Project, *, declares_encoding: bool) -> Body:
    """`declares_encoding`: the request has a Content-Encoding header."""
    if request.graphql:
        operation: dict[str, Any] = {"query": scope.text(request.graphql.query)}
        if request.graphql.variables is not None:
            operation["variables"] = scope.value(request.graphql.variables)
        if request.graphql.operation_name:
            operation["operationName"] = scope.text(request.graphql.operation_name)
        return _json(operation)
    if request.form is not None:
        fields = render_parameters(request.form, scope)
        return Body(form_text(fields).encode(), "application/x-www-form-urlencoded", fields, "form")
    if request.multipart is not None:
        return _multipart(request, scope, project)
    if request.body_file:
        path, data = _read(request, scope.text(request.body_file), project)
        recorded = {"file": from_os(path.name), "size": len(data)}
        return Body(data, _guessed_type(path.name, declares_encoding=declares_encoding), recorded, "file", [data])
    if request.body is ABSENT:
        return NO_BODY
    value = scope.value(request.body)
    return Body(value.encode("utf-8", "replace"), None, value) if isinstance(value, str) else _json(value)


def _json(value: Any) -> Body:
    return Body(compact(value).encode(), "application/json", value)


def _multipart(request: RequestBlock, scope: Scope, project: Project) -> Body:
    fields: list[tuple[str, Any]] = []
    recorded: dict[str, Any] = {}
    uploads: list[bytes] = []
    for name, given in scope.keys(request.multipart or {}).items():
        parts = [_part(name, part, scope, project) for part in (given if isinstance(given, list) else [given])]
        fields += [(name, sent) for sent, _ in parts]
        uploads += [sent[1] for sent, kept in parts if isinstance(kept, dict) and "file" in kept]
        recorded[name] = [kept for _, kept in parts] if isinstance(given, list) else parts[0][1]
    data, content_type = encode_multipart_formdata(fields)
    return Body(data, content_type, recorded, "multipart", uploads)


def _part(name: str, part: str | Part, scope: Scope, project: Project) -> tuple[Any, Any]:
    """One part of a multipart body: as urllib3's encoder takes it, and as history keeps it."""
    if isinstance(part, str):
        return (text := scope.text(part)).encode("utf-8", "replace"), text
    filename = None if part.filename is None else scope.text(part.filename)
    content_type = scope.text(part.content_type) if part.content_type else None
    if content_type and not content_type.isprintable():
        raise StepError(f'the content type of the upload "{name}" holds a control character')
    if part.file:
        path, data = _read(part, scope.text(part.file), project)
        filename = from_os(path.name) if filename is None else filename
        return (filename, data, content_type or _guessed_type(filename)), {"file": filename, "size": len(data)}
    kept: dict[str, Any] = {"json": scope.value(part.json)} if part.text is None else {"text": scope.text(part.text)}
    if "json" in kept:
        text, content_type = compact(kept["json"]), content_type or "application/json"
    else:
        text, content_type = kept["text"], content_type or (_guessed_type(filename) if filename else None)
    kept |= {key: value for key, value in (("filename", filename), ("contentType", content_type)) if value is not None}
    return (filename, text.encode("utf-8", "replace"), content_type), kept


def _read(owner: RequestBlock | Part, name: str, project: Project) -> tuple[Path, bytes]:
    try:
        path = project.upload(name, owner.node.source.path)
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
