"""Reads an OpenAPI document into one flow for each operation."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from fnmatch import fnmatchcase
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from pytest_klaus.base.errors import DefinitionError, UsageError
from pytest_klaus.base.urls import by_name
from pytest_klaus.base.values import ABSENT, as_text, compact
from pytest_klaus.features.openapi.document import Document, Operation, Server
from pytest_klaus.features.openapi.elements import Element
from pytest_klaus.flow.definition import HTTP_TOKEN
from pytest_klaus.flow.environment import FOLDER
from pytest_klaus.importers.credentials import is_credential
from pytest_klaus.importers.draft import Draft, DraftEnvironment, DraftFlow, DraftStep, Loss, Unsupported
from pytest_klaus.importers.names import file_stem, unused, variable_name
from pytest_klaus.importers.openapi.samples import Sampler, example_of
from pytest_klaus.importers.openapi.security import Security, read_security, requirement_key
from pytest_klaus.importers.origins import LOCAL_HOSTS
from pytest_klaus.importers.placeholders import placeholder, sole_expression
from pytest_klaus.importers.requests import (
    FORM,
    JSON,
    Pairs,
    is_json_type,
    json_container,
    media_type,
    request,
    text_part,
)
from pytest_klaus.render.text import clipped

_UNKNOWN_ORIGIN = "http://localhost:8000"
# pytest does not enter these folders, and one is that of the environments.
_NOT_COLLECTED = ("build", "dist", "venv", FOLDER)
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class OperationFilter(NamedTuple):
    """An operation must fit one of each kind that is given."""

    tags: Sequence[str] = ()
    methods: Sequence[str] = ()
    paths: Sequence[str] = ()

    def admits(self, operation: Operation) -> bool:
        tags = {file_stem(tag, "tag") for tag in self.tags}
        return (
            not (tags and tags.isdisjoint(_tags(operation)))
            and not (self.methods and operation.method not in map(str.upper, self.methods))
            and not (self.paths and not any(_is_below(operation.path, path) for path in self.paths))
        )


def _is_below(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern.rstrip('/')}/*")


def _tags(operation: Operation) -> list[str]:
    return list(dict.fromkeys(file_stem(as_text(tag.value), "tag") for tag in operation.element["tags"]))


def read_openapi(document: Document, wanted: OperationFilter, url: str = "") -> Draft:
    """`url` is where it was fetched."""
    operations = list(filter(wanted.admits, document.operations))
    if document.operations and not operations:
        tags = ", ".join(sorted({tag for operation in document.operations for tag in _tags(operation)})) or "none"
        example = document.operations[0].name
        raise UsageError(
            f"no operation fits the filters; one is {example}, and the document's tags: {clipped(tags, 500)}"
        )
    reader = _DocumentReader(document, url)
    draft = reader.draft
    draft.flows = [_OperationReader(reader, operation).flow() for operation in operations] or [DraftFlow()]
    if names := [name for name in ("username", "clientId") if name in draft.environments[0].values]:
        draft.remarks.append(f"Set {' and '.join(names)} in the environment.")
    if document.root["webhooks"].value:
        draft.losses.append(Loss("webhooks", "these are requests that the API sends, so they have no flows"))
    return draft


class _DocumentReader:
    def __init__(self, document: Document, url: str) -> None:
        self._document, self._url = document, url
        self.base = self.base_url(document.servers[0])
        host = re.sub(r"^\w+://(?:[^/]*@)?|[:/].*", "", self.base)
        name = as_text(document.root["info"]["title"].value or "api") if host in LOCAL_HOSTS else host
        self.draft = Draft(environments=[DraftEnvironment(name)], keeps_edited_files=True)
        self.draft.define("baseUrl", self.base)
        if not url and "://" not in document.servers[0].url:
            self.draft.remarks.append(
                f"The document names no host, so baseUrl starts with {_UNKNOWN_ORIGIN}: correct it."
            )
        # The requirement that the environment meets for all flows.
        self.shared: str | None = None
        self._share_security()

    def base_url(self, server: Server) -> str:
        url = urljoin(self._url, server.default_url) if self._url else server.default_url
        if "://" not in url:
            url = f"https:{url}" if url.startswith("//") else f"{_UNKNOWN_ORIGIN}/{url.lstrip('./')}"
        return url.rstrip("/")

    def security(self, operation: Operation) -> Security:
        return read_security(self._document, operation, self.draft, self.base_url(operation.servers[0]), self.base)

    def _share_security(self) -> None:
        """It goes by all operations, so that the environment is the same whichever are chosen."""
        document = self._document
        if any(self.base_url(operation.servers[0]) != self.base for operation in document.operations):
            return
        counts = Counter(filter(None, (requirement_key(document, operation) for operation in document.operations)))
        if not counts or max(counts.values()) < 2:
            return
        key = max(counts, key=counts.__getitem__)
        auth, fields, losses = self.security(
            next(o for o in document.operations if requirement_key(document, o) == key)
        )
        if not losses and all(place == "header" and HTTP_TOKEN.fullmatch(name) for place, name, _ in fields):
            settings = {"auth": auth, "headers": {name: value for _, name, value in fields}}
            self.shared, self.draft.http = key, {name: value for name, value in settings.items() if value}

    def is_shared(self, operation: Operation) -> bool:
        return self.shared == requirement_key(self._document, operation)


def _flat(value: Any) -> list[str]:
    parts = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
    return list(map(as_text, parts if isinstance(parts, list) else [parts]))


def _joined(value: Any, rules: Element, separator: str = ",") -> str:
    """A value in a path or a header. If it is exploded, its parts have `separator` between them."""
    if rules["explode"].value is not True:
        return ",".join(_flat(value))
    return separator.join([f"{k}={as_text(v)}" for k, v in value.items()] if isinstance(value, dict) else _flat(value))


def _percent_encoded(value: dict[str, Any] | list[Any]) -> Any:
    parts = [quote(part, safe="") for part in _flat(value)]
    return dict(zip(parts[::2], parts[1::2], strict=True)) if isinstance(value, dict) else parts


def _serialized(name: str, value: Any, rules: Element) -> Iterator[tuple[str, str]]:
    """The fields of a query or a form, by `style` and `explode`."""
    style = rules["style"].value or "form"
    explodes = rules["explode"].value if rules.has("explode") else style == "form"
    if isinstance(value, dict) and style == "deepObject":
        yield from ((f"{name}[{key}]", as_text(member)) for key, member in value.items())
    elif isinstance(value, dict) and explodes:
        yield from ((key, as_text(member)) for key, member in value.items())
    elif isinstance(value, list) and explodes:
        yield from ((name, as_text(item)) for item in value)
    else:
        yield name, _DELIMITERS.get(str(style), ",").join(_flat(value))


class _OperationReader:
    def __init__(self, reader: _DocumentReader, operation: Operation) -> None:
        self._reader, self._operation, self._draft = reader, operation, reader.draft
        element = operation.element
        self._step = DraftStep(operation.name, as_text(element["summary"].value or ""))
        name, tags = as_text(element["operationId"].value or operation.name), _tags(operation)
        folder = f"{tags[0]}-flows" if tags and tags[0] in _NOT_COLLECTED else "".join(tags[:1])
        self._flow = DraftFlow(name, folder=folder, tags=tags, steps=[self._step])
        self._headers: Pairs = []
        self._query: Pairs = []
        self._cookies: list[str] = []

    def flow(self) -> DraftFlow:
        try:
            self._step.request = self._request()
            self._expect()
        except (Unsupported, DefinitionError) as error:
            self._step.request = {}
            why = error.problems[0].message if isinstance(error, DefinitionError) else error
            self._step.lose(f"the operation is left out: {why}")
        return self._flow

    def _request(self) -> dict[str, Any]:
        operation = self._operation
        parameters = operation.parameters
        in_path = {as_text(each["name"].value): each for each in parameters if each["in"].value == "path"}
        path = re.sub(r"\{([^{}]*)\}", lambda found: self._in_path(found[1], in_path.get(found[1])), operation.path)
        for parameter in parameters:
            if parameter["in"].value != "path" and (
                parameter["required"].value is True or example_of(parameter) is not ABSENT
            ):
                self._add(parameter)
        auth, body = self._security(), self._body()
        headers = self._headers + ([("Cookie", "; ".join(self._cookies))] if self._cookies else [])
        base = self._reader.base_url(operation.servers[0])
        url = placeholder("baseUrl") if base == self._reader.base else base
        written = request(operation.method, url + path, headers, body, auth)
        query = written.pop("query", {}) | by_name(self._query)
        return {key: written.pop(key) for key in ("method", "url")} | ({"query": query} if query else {}) | written

    def _value(self, owner: Element, name: str) -> tuple[Any, bool]:
        """A value for a parameter or a body, and whether it is made up rather than an example."""
        if (value := example_of(owner)) is not ABSENT:
            return deepcopy(value), False
        sampler = Sampler()
        value = deepcopy(sampler.sample(owner.child("schema"), name))
        for rule in dict.fromkeys(sampler.unmet_rules):
            self._step.lose(f"a value is made up, but {rule}")
        return self._with_credentials_asked_for(name, value) if sampler.is_made_up else value, sampler.is_made_up

    def _with_credentials_asked_for(self, name: str, value: Any) -> Any:
        """Replaces each made-up credential in `value` with an OS variable."""
        if isinstance(value, dict):
            return {key: self._with_credentials_asked_for(key, member) for key, member in value.items()}
        is_secret = isinstance(value, str) and value.startswith("string") and is_credential(name)
        return self._draft.credentials.ask_for(name, self._step.place) if is_secret else value

    def _parameter_value(self, parameter: Element) -> Any:
        name = as_text(parameter["name"].value)
        for media in parameter["content"]:
            value = example_of(parameter)
            return as_text(self._value(media.followed(), name)[0] if value is ABSENT else value)
        return self._value(parameter, name)[0]

    def _in_path(self, name: str, parameter: Element | None) -> str:
        """A path parameter becomes a variable, so that --var can give it a real value."""
        value = self._parameter_value(parameter) if parameter else "string"
        style = parameter["style"].value if parameter else None
        variable = unused(variable_name(name), self._draft.names)
        remark = f"The path parameter {name} is the variable {variable}, since the environment has that name."
        if variable != variable_name(name) and remark not in self._draft.remarks:
            self._draft.remarks.append(remark)
        prefix = "." if style == "label" else f";{quote(name)}=" if style == "matrix" else ""
        if parameter and isinstance(value, dict | list):
            is_bare = style == "matrix" and isinstance(value, dict) and parameter["explode"].value is True
            prefix = ";" if is_bare else prefix
            self._flow.variables[variable] = _joined(_percent_encoded(value), parameter, prefix or ",")
            return prefix + placeholder(variable)
        self._flow.variables[variable] = value if type(value) is int else as_text(value)
        is_plain = re.fullmatch(r"[\w,.-]*", as_text(value)) and not sole_expression(as_text(value))
        return prefix + placeholder(variable if is_plain else f"{variable} | urlencode")

    def _add(self, parameter: Element) -> None:
        name, place = as_text(parameter["name"].value), parameter["in"].value
        if place == "header" and name.lower() in ("accept", "content-type", "authorization"):
            return
        if place not in ("query", "header", "cookie"):
            raise Unsupported(f'the parameter "{name}" is in "{place}", which is no part of a request')
        value = self._parameter_value(parameter)
        if place == "query":
            self._query += _serialized(name, value, parameter)
        else:
            self._put(place, name, _joined(value, parameter))

    def _put(self, place: Any, name: str, value: str) -> None:
        if place == "cookie":
            self._cookies.append(f"{name}={value}")
        else:
            pairs = self._query if place == "query" else self._headers
            pairs[:] = [*(pair for pair in pairs if pair[0].lower() != name.lower()), (name, value)]

    def _security(self) -> Any:
        if self._reader.is_shared(self._operation):
            shared = {name.lower() for name in self._draft.http.get("headers", ())}
            self._headers[:] = [pair for pair in self._headers if pair[0].lower() not in shared]
            return None
        auth, fields, losses = self._reader.security(self._operation)
        for field in fields:
            self._put(*field)
        for loss in losses:
            self._step.lose(loss)
        has_own_header = any(name.lower() == "authorization" for name, _ in self._headers)
        return auth or ("none" if "auth" in self._draft.http and not has_own_header else None)

    def _body(self) -> dict[str, Any]:
        offered = [(str(each.key), each.followed()) for each in self._operation.element["requestBody"]["content"]]
        if not offered:
            return {}
        content_type, media = max(offered, key=lambda pair: (is_json_type(pair[0]), media_type(pair[0]) == FORM))
        content_type = JSON if content_type in ("*/*", "application/*", "application/*+json") else content_type
        self._headers += [("Content-Type", content_type)] if "*" not in content_type else []
        value, is_made_up = self._value(media, "body")
        kind = media_type(content_type)
        if is_json_type(kind):
            is_json_text = isinstance(value, str) and json_container(value) is not ABSENT
            return {
                "body": value
                if is_json_text
                else compact({} if is_made_up and value == "string" and not media["schema"]["type"].value else value)
            }
        if kind == FORM and isinstance(value, dict):
            return {
                "form": by_name(
                    field
                    for name, member in value.items()
                    for field in _serialized(name, member, media["encoding"][name])
                )
            }
        if kind.startswith("multipart/") and isinstance(value, dict):
            members = Sampler().keywords(media.child("schema"))["properties"]
            value = value or {name: Sampler().sample(member, name) for name, member in members.items()}
            parts = by_name(
                part for name, member in value.items() for part in self._parts(name, member, members.get(name), media)
            )
            return {"multipart": parts} if parts else {}
        if kind.startswith("text/") or (isinstance(value, str) and not is_made_up):
            return {"body": as_text(value)}
        return {"bodyFile": self._draft.upload("body.xml" if "xml" in kind else "body.bin", self._step)}

    def _parts(self, name: str, value: Any, schema: Element | None, media: Element) -> Iterator[tuple[str, Any]]:
        keywords = Sampler().keywords(schema) if schema else {}
        keywords = Sampler().keywords(keywords["items"]) if "items" in keywords else keywords
        content_type = as_text(media["encoding"][name]["contentType"].value or "").partition(",")[0]
        typed = {"contentType": content_type} if content_type and "*" not in content_type else {}
        for item in value if isinstance(value, list) else [value]:
            if keywords.get("format") == "binary" or "contentMediaType" in keywords:
                yield name, {"text": as_text(item), "filename": f"{file_stem(name, 'file')}.txt"} | typed
            elif isinstance(item, dict | list):
                yield name, {"json": item} | typed
            else:
                yield name, text_part(as_text(item), typed)

    def _expect(self) -> None:
        responses = self._operation.responses
        lowest = min((status for status in responses if status[0] in "23"), default="2XX")
        self._step.assertions["status"] = int(lowest) if lowest.isdecimal() else lowest.lower()
        if lowest not in responses and "default" not in responses:
            self._step.lose("the document names no status of success, so 2xx is asserted")
        if lowest in responses and [media.key for media in responses[lowest]["content"]] == ["text/event-stream"]:
            self._step.options["sse"] = {"maxEvents": 1}
