"""Tells the kinds of file apart by their content, and reads each with its importer."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pytest_klaus.base.errors import DefinitionError, Place, UsageError
from pytest_klaus.base.files import from_os
from pytest_klaus.base.values import ABSENT, MAX_JSON_DEPTH, parse_json
from pytest_klaus.features.openapi.document import parse_document, read_document
from pytest_klaus.features.openapi.files import is_url
from pytest_klaus.flow.source import read_text
from pytest_klaus.importers.curl import CURL_COMMAND, read_curl
from pytest_klaus.importers.draft import Draft
from pytest_klaus.importers.har import read_har
from pytest_klaus.importers.openapi.operations import OperationFilter, read_openapi

MAX_BYTES = 100 * 2**20
STANDARD_INPUT = Path("-")

_KINDS = "klaus import reads curl commands, a HAR file, a Postman collection or environment, OpenAPI 3 and Swagger 2.0"
_OPENAPI_IN_YAML = re.compile(r"""(?m)^["']?(?:openapi|swagger)["']? *:""")
_OTHER_KINDS = {
    r"\APK\x03\x04": ("this is a zip archive", "unpack it, and import the file inside"),
    r"(?m)^[ \t]*Invoke-(?:WebRequest|RestMethod)\b": ("this is a PowerShell command", 'use "Copy as cURL (bash)"'),
    r"\A\s*(?:await )?fetch\(": ("this is a call of fetch()", 'use "Copy as cURL (bash)"'),
    r"(?m)^steps *:": ("this seems to be a flow already", "run it with klaus run"),
    r"(?i)\A\s*<(?:!doctype html|html)": ("this is a web page", "download the file that it shows"),
    r"\A\s*(?:```|//|/\*|#).*\n\s*[{\[]": ("a comment or a code fence stands before the JSON", "remove it"),
    r"\A\s*\Z": ("the file is empty", ""),
}


class _SourceFile(NamedTuple):
    path: Path
    kind: str
    # Parsed, if it is JSON.
    content: Any
    text: str


def read_sources(paths: list[Path], standard_input: BinaryIO) -> tuple[Draft, Path]:
    """Returns the draft and the main file. Any other file must be a Postman environment."""
    files = [_recognized(path, _text(path, standard_input)) for path in paths]
    environments = [file.content for file in files if file.kind == "environment"]
    main, *others = [file for file in files if file.kind != "environment"] or files[:1]
    if others or (environments and main.kind not in ("collection", "environment")):
        raise UsageError("import one file at a time; only a Postman collection may come with its environments")
    name = "imported" if main.path == STANDARD_INPUT else from_os(main.path.stem)
    if main.kind == "curl":
        return read_curl(main.text, main.path, name), main.path
    if main.kind == "har":
        return read_har(main.content["log"]["entries"], name), main.path
    if main.kind == "openapi":
        return _openapi(main.path, main.text, OperationFilter()), main.path
    from pytest_klaus.importers.postman.collection import read_postman

    return read_postman(main.content if main.kind == "collection" else None, environments), main.path


def read_description(source: str, wanted: OperationFilter, standard_input: BinaryIO) -> tuple[Draft, Path]:
    """As `read_sources`, for the file or the URL of an OpenAPI document."""
    if not (is_url(source) or source.startswith("{{")):
        return _openapi(path := Path(source), _text(path, standard_input), wanted), path
    from pytest_klaus.features.openapi.loading import fetch_document

    document, url = fetch_document(from_os(source))
    return read_openapi(document, wanted, url), document.root.file.path


def _text(path: Path, standard_input: BinaryIO) -> str:
    if path != STANDARD_INPUT:
        return read_text(path, MAX_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "input")).write_bytes(standard_input.read(MAX_BYTES + 1))
        try:
            return read_text(copy, MAX_BYTES)
        except DefinitionError as error:
            raise DefinitionError(
                each._replace(place=each.place._replace(file=path)) for each in error.problems
            ) from None


def _openapi(path: Path, text: str, wanted: OperationFilter) -> Draft:
    if text.lstrip().startswith("{"):
        _json(path, text)
    return read_openapi(read_document(path) if path.is_file() else parse_document(text, str(path)), wanted)


def _recognized(path: Path, text: str) -> _SourceFile:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r"\s*(?:\{\s*(?:[\"}]|\Z)|\[)", text):
        content = _json(path, text)
        content = (
            content.get("collection") or content.get("environment") or content if isinstance(content, dict) else {}
        )
        return _SourceFile(path, _kind_of(path, content if isinstance(content, dict) else {}), content, text)
    if _OPENAPI_IN_YAML.search(text):
        return _SourceFile(path, "openapi", None, text)
    if CURL_COMMAND.search(text) and not re.search(r"(?m)^steps *:|\A\s*<", text):
        return _SourceFile(path, "curl", None, text)
    for pattern, (message, remedy) in _OTHER_KINDS.items():
        if re.search(pattern, text):
            raise DefinitionError.at(Place(path), message, remedy)
    raise DefinitionError.at(Place(path), "this is no kind of file that can be imported", _KINDS)


def _json(path: Path, text: str) -> Any:
    if (content := parse_json(text)) is not ABSENT:
        return content
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        is_cut = re.fullmatch(r"[\w.+-]{0,30}\s*", text[error.pos :]) or error.msg.startswith("Unterminated")
        message = "the JSON ends too early" if is_cut else f"invalid JSON: {error.msg}"
        remedy = "the file may be cut short; export it again" if is_cut else ""
        # The line is not quoted, since it may hold a credential.
        raise DefinitionError.at(Place(path, error.lineno, error.colno), message, remedy) from None
    except (RecursionError, ValueError):
        pass
    message = f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels, or has a number out of range"
    raise DefinitionError.at(Place(path), message)


def _kind_of(path: Path, content: dict[str, Any]) -> str:
    if content.keys() & {"openapi", "swagger"}:
        return "openapi"
    if isinstance(content.get("log"), dict) and isinstance(content["log"].get("entries"), list):
        return "har"
    if isinstance(content.get("item"), list | dict):
        return "collection"
    if isinstance(content.get("values"), list) and ("name" in content or "_postman_variable_scope" in content):
        return "environment"
    if "requests" in content and content.keys() & {"order", "folders"}:
        raise DefinitionError.at(Place(path), "this is a Postman collection of version 1", "export it as version 2.1")
    raise DefinitionError.at(Place(path), "this JSON is no kind of file that can be imported", _KINDS)
