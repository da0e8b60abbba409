"""The OpenAPI documents of one process. Each is read or fetched once, and a bad one is reported once."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pytest_klaus.base.errors import DefinitionError, Problem, StepError, UsageError
from pytest_klaus.base.files import shown_path, to_os
from pytest_klaus.engine.context import Context
from pytest_klaus.engine.engine import Engine, EngineOptions
from pytest_klaus.engine.steps.web import WebAction
from pytest_klaus.features.openapi.document import Document, parse_document, read_document
from pytest_klaus.features.openapi.files import MAX_BYTES, is_url
from pytest_klaus.features.openapi.responses import ResponseChecker
from pytest_klaus.features.openapi.routes import Routes
from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.outside_pytest import catalog_for
from pytest_klaus.flow.requests import RequestBlock
from pytest_klaus.language.template import has_placeholder
from pytest_klaus.masking.masker import Masker
from pytest_klaus.masking.replacing import mask_record, mask_value
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.coverage import RecordedDocument
from pytest_klaus.model.run_records import RunProblem
from pytest_klaus.transport.address import split_url
from pytest_klaus.transport.base import DEFAULT_TIMEOUT_MS
from pytest_klaus.transport.deadline import Stop

_MAX_REDIRECTS = 10
_CREDENTIALS_AND_QUERY = re.compile(r"(?<=://)[^/]*@|\?[^{}]*$")

# Called with each document that was read, and with each problem. Both are masked.
Tell = Callable[[RecordedDocument | RunProblem], None]


class LoadedDocument(NamedTuple):
    document: Document
    routes: Routes
    checker: ResponseChecker
    record: RecordedDocument
    was_fetched: bool


class Documents:
    """`named` are the documents given on the command line, which replace `run.openapi`."""

    def __init__(self, named: Sequence[str], folder: Path, secrets: Secrets, tell: Tell) -> None:
        self._named = named
        self._folder = folder
        self._secrets = secrets
        self._tell = tell
        self._lock = threading.RLock()
        self._files: dict[Path, LoadedDocument | None] = {}
        # Two tests may each have an app of their own at one URL, so the cache is by server first.
        self._fetched: WeakKeyDictionary[Any, dict[str, LoadedDocument | None]] = WeakKeyDictionary()
        self._parsed: dict[tuple[str, str, bytes], LoadedDocument | None] = {}
        self._told: set[str] = set()

    def sources(self, case: Case) -> Sequence[str]:
        return self._named or case.config.run.documents

    def read_ahead(self, case: Case) -> None:
        """Reads the documents that are plain files, so that a bad one is reported even if no response comes."""
        for written in self.sources(case):
            if not (has_placeholder(written) or is_url(written)):
                self._file(written, case)

    def for_flow(self, context: Context, stop: Stop) -> list[LoadedDocument | None]:
        """The flow's documents, with None for each that is bad or cannot be fetched."""
        found: list[LoadedDocument | None] = []
        for written in self.sources(context.case):
            try:
                source = context.scope.url(written).strip()
                found.append(
                    self._url(written, source, context, stop) if is_url(source) else self._file(source, context.case)
                )
            except (StepError, ValueError) as error:
                self.problem(None, f"the OpenAPI document {_label(written)} cannot be fetched: {error}")
                found.append(None)
        return found

    def problem(self, file: str | None, message: str) -> None:
        with self._lock:
            if message not in self._told:
                self._told.add(message)
                self._tell(mask_record(RunProblem(file, None, message), self._secrets))

    def refuse(self, error: DefinitionError, fetched_from: str | None) -> None:
        for problem in error.problems:
            file = None if fetched_from else shown_path(problem.place.file, self._folder)
            self.problem(file, _in_one_line(problem, fetched_from or file))

    def _file(self, written: str, case: Case) -> LoadedDocument | None:
        path = self._folder / os.path.expanduser(to_os(written)) if self._named else case.config.file(written)
        return self.read(path, case.project.root)

    def read(self, path: Path, project: Path) -> LoadedDocument | None:
        with self._lock:
            if path not in self._files:
                real = Path(os.path.realpath(path))
                if real not in self._files:
                    source = shown_path(real, self._folder)
                    self._files[real] = self._load(source, "", lambda: read_document(real, project))
                self._files[path] = self._files[real]
            return self._files[path]

    def _url(self, written: str, url: str, context: Context, stop: Stop) -> LoadedDocument | None:
        if served := context.watched and context.watched.served_at(url):
            server, fetch = served
        else:
            transport = context.client().transport(split_url(url))
            server, fetch = getattr(transport, "server", transport), partial(_fetch, written, context, stop)
        with self._lock:
            known = self._fetched.setdefault(server, {})
            if url not in known:
                try:
                    text = fetch()
                except StepError:
                    known[url] = None
                    raise
                key = written, url, hashlib.sha256(text.encode("utf-8", "replace")).digest()
                if key not in self._parsed:
                    self._parsed[key] = self._load(_label(written), url, lambda: parse_document(text, "document"))
                known[url] = self._parsed[key]
            return known[url]

    def _load(self, source: str, url: str, read: Callable[[], Document]) -> LoadedDocument | None:
        try:
            document = read()
        except DefinitionError as error:
            self.refuse(error, source if url else None)
            return None
        names = [operation.name for operation in document.operations]
        statuses = (list(operation.responses) for operation in document.operations)
        listing = list(zip(mask_value(names, self._secrets.declared), statuses, strict=True))
        record = RecordedDocument.of(Masker(self._secrets.declared).text(source), listing)
        self._tell(record)
        return LoadedDocument(document, Routes(document, url), ResponseChecker(document), record, bool(url))


def _label(written: str) -> str:
    return _CREDENTIALS_AND_QUERY.sub("", written)


def _in_one_line(problem: Problem, name: str | None) -> str:
    place, message, remedy = problem
    return f"{name}{f':{place.line}' if place.line else ''}: OpenAPI: {message}{f'; {remedy}' if remedy else ''}"


def fetch_document(written: str) -> tuple[Document, str]:
    """Outside a run, as a flow in the working folder would. Also gives its URL, without credentials and query."""
    case = catalog_for().without_steps(Path.cwd() / "document")
    engine = Engine("", Path.cwd(), {}, lambda *_: None, EngineOptions())
    context = engine.context_without_steps(case, {})
    try:
        if case.environment.protected is True:
            raise StepError(f'the environment "{case.environment.name}" is protected')
        text, url = _fetch(written, context, Stop()), _label(context.scope.url(written).strip())
    except (StepError, ValueError) as error:
        why = context.scope.masker.text(f"the document {_label(written)} cannot be fetched: {error}")
        raise UsageError(why) from None
    finally:
        engine.close()
    return parse_document(text, context.scope.masker.text(url).partition("://")[2]), url


def _fetch(written: str, of_flow: Context, stop: Stop) -> str:
    """With the shared settings but not the flow's, since any flow may be the first to ask."""
    context, shared = of_flow.with_scope(of_flow.scope), of_flow.case.shared_http
    context.header_layers = [settings.headers for settings in shared]
    context.auth = next((settings.auth for settings in reversed(shared) if settings.auth), None)
    request = RequestBlock(method="GET", url=written, timeout_ms=DEFAULT_TIMEOUT_MS, cookies=False)
    action = WebAction(Step(name="OpenAPI", request=request), context)
    action.prepare()
    action.request.max_bytes, action.request.max_redirects = MAX_BYTES, _MAX_REDIRECTS
    action.perform(stop)
    if (response := action.exchange.response).status != 200:
        raise StepError(f"the server answered with the status {response.status}")
    return response.text
