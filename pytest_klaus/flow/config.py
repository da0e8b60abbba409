"""klaus.config.yaml."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from pytest_klaus.base.errors import DefinitionError, Problem
from pytest_klaus.base.files import to_os
from pytest_klaus.base.urls import HOST_PATTERN
from pytest_klaus.compare.path_patterns import is_pattern
from pytest_klaus.flow.definition import Count, Definition, Limit, Name
from pytest_klaus.flow.project import Project
from pytest_klaus.flow.references import named_variables
from pytest_klaus.flow.report_formats import REPORT_FORMATS, listed
from pytest_klaus.flow.request_rules import http_problems
from pytest_klaus.flow.requests import HttpDefaults
from pytest_klaus.flow.shape import convert
from pytest_klaus.flow.source import read_yaml
from pytest_klaus.language import template
from pytest_klaus.masking.rules import Rules
from pytest_klaus.model.records import doc

FILE_NAME = "klaus.config.yaml"

# Flows with the same settings share one, with the names that it has learnt.
_rules = cache(Rules)


class _Literal(Definition, frozen=True):
    takes_templates: ClassVar[bool] = False


class OpenApiWaiver(_Literal, frozen=True, kw_only=True):
    """A known violation, which fails no step."""

    operation: Annotated[Name, doc("As the document has it, such as GET /repos/{id}. With a path, * is any.")]
    path: Annotated[Name | None, doc("A JSONPath into the body. Without it, all of the operation is waived.")] = None


class RunSettings(_Literal, frozen=True):
    """Defaults for options of a run."""

    env: Annotated[Name | None, doc("The environment for flows that name none.")] = None
    report: Annotated[Name | list[Name], doc("Reports that klaus run writes: junit, tap, html, github.")] = []
    report_file: Annotated[Name | list[Name], doc("Where to write them, one path per format.")] = []
    history: Annotated[bool, doc("Whether to write history.")] = True
    jobs: Annotated[Limit, doc("How many flows may run at once.")] = 1
    drift: Annotated[
        Literal["warn", "fail", "off"] | None,
        doc("When a response changes shape. Default: fail with a baseline, else warn."),
    ] = None
    mask: Annotated[bool, doc("Has no effect: output is always masked.")] = True
    openapi: Annotated[Name | list[Name], doc("OpenAPI documents to check responses against: files or URLs.")] = []
    openapi_ignore: Annotated[list[OpenApiWaiver], doc("The violations to let pass.")] = []

    @property
    def documents(self) -> list[str]:
        return [self.openapi] if isinstance(self.openapi, str) else self.openapi


class UiSettings(_Literal, frozen=True):
    """Defaults for klaus ui."""

    port: Annotated[int, Meta(ge=0, le=65535), doc("The port; 0 picks a free one.")] = 4884
    host: Annotated[Name, doc("The address to listen on.")] = "127.0.0.1"
    open: Annotated[bool, doc("Whether to open a browser.")] = True


class MaskSettings(Definition, frozen=True):
    """What else to mask, and what not to."""

    headers: Annotated[list[Name], doc("Headers whose values are masked.")] = []
    members: Annotated[list[Name], doc("Members of bodies, forms and queries whose values are masked.")] = []
    reveal: Annotated[list[Name], doc("OS variables, members and headers that are no secret.")] = []
    credentials: Annotated[bool, doc("Whether history and the hook have what looks like a credential masked.")] = True

    @property
    def rules(self) -> Rules:
        return _rules(tuple(self.members), tuple(self.headers), tuple(self.reveal))

    @property
    def declared_rules(self) -> Rules:
        """Those that mask only what is listed here."""
        return _rules(tuple(self.members), tuple(self.headers), guesses=False)


class HistorySettings(_Literal, frozen=True):
    """What history keeps."""

    max_body_bytes: Annotated[Count | None, doc("Of a larger body, only its size and start are kept.")] = None


class BaselineSettings(_Literal, frozen=True):
    """The committed shapes of responses."""

    file: Annotated[Name | None, doc("Its path, relative to this file. Default: klaus.baseline.yaml.")] = None
    allow_added: Annotated[bool, doc("Whether a response may have a new member.")] = False
    ignore: Annotated[list[Name], doc("JSONPaths into a body, whose shape may change.")] = []


class Tls(Definition, frozen=True):
    """Certificates. Paths are relative to this file."""

    ca: Annotated[Name | None, doc("A PEM file of the authorities to trust, in place of the usual ones.")] = None
    cert: Annotated[Name | None, doc("A PEM file with the client's certificate.")] = None
    key: Annotated[Name | None, doc("A PEM file with its private key, unless cert holds it.")] = None
    insecure: Annotated[bool, doc("Accept any server certificate.")] = False


class HttpSettings(HttpDefaults, frozen=True):
    """Settings for every step of every flow."""

    proxy: Annotated[Name | None, doc("The URL of an HTTP proxy for every connection.")] = None
    tls: Annotated[Tls, doc("Private authorities and client certificates.")] = Tls()


class GuardSettings(Definition, frozen=True):
    """Limits where flows may connect."""

    allowed_hosts: Annotated[list[Name] | None, doc('Hosts such as api.example.com, "*.test", localhost:8000.')] = None


class Config(Definition, frozen=True):
    """The settings of a klaus project. A flag on the command line beats them."""

    run: Annotated[RunSettings, doc("Defaults for options of a run.")] = RunSettings()
    ui: Annotated[UiSettings, doc("Defaults for klaus ui.")] = UiSettings()
    secrets: Annotated[list[Name], doc("Variables of any source whose values are masked.")] = []
    mask: Annotated[MaskSettings, doc("What else to mask, and what not to.")] = MaskSettings()
    history: Annotated[HistorySettings, doc("What history keeps.")] = HistorySettings()
    baseline: Annotated[BaselineSettings, doc("The committed shapes of responses.")] = BaselineSettings()
    http: Annotated[HttpSettings | None, doc("Settings for every step of every flow.")] = None
    guard: Annotated[GuardSettings, doc("Limits where flows may connect.")] = GuardSettings()

    @property
    def path(self) -> Path | None:
        return self.node.source.path if self.node else None

    def file(self, written: str) -> Path:
        assert self.path is not None
        return self.path.parent / os.path.expanduser(to_os(written))


def find_config(project: Project, start: Path) -> Path | None:
    return project.find_upward(start, [FILE_NAME])


def load_config(path: Path | None, *, connects: bool = True) -> Config:
    if path is None:
        return Config()
    problems: list[Problem] = []
    root = read_yaml(path, problems)
    config = Config() if root.value is None else convert(root, Config, "the configuration", problems)
    if config is not None:
        problems += _problems(config, connects=connects)
    if config is None or problems:
        raise DefinitionError(problems)
    return config


def _problems(config: Config, *, connects: bool) -> list[Problem]:
    problems = [
        Problem(config.run.place("report"), f'unknown report format "{name}"', f"known: {', '.join(REPORT_FORMATS)}")
        for name in listed(config.run.report)
        if name not in REPORT_FORMATS
    ]
    problems += [
        Problem(config.guard.place("allowedHosts"), f'"{host}" is not a host', "write HOST, *.DOMAIN or HOST:PORT")
        for host in config.guard.allowed_hosts or ()
        if not HOST_PATTERN.fullmatch(host)
    ]
    waivers = config.run.openapi_ignore
    patterns = [(config.baseline.place("ignore"), path) for path in config.baseline.ignore]
    patterns += [(waiver.place("path"), waiver.path) for waiver in waivers if waiver.path]
    problems += [
        Problem(place, f'"{path}" is no path of names and *', "write it as $.items[*].meta")
        for place, path in patterns
        if not is_pattern(path)
    ]
    problems += [
        Problem(waiver.place("operation"), f'"{waiver.operation}" is no operation', 'write it as "GET /repos/{id}"')
        for waiver in waivers
        if not (
            waiver.flawed or (waiver.operation == "*" and waiver.path) or re.fullmatch(r"[A-Z]+ /.*", waiver.operation)
        )
    ]
    list(named_variables(config.run.written("openapi"), problems))
    if config.http is None:
        return problems
    problems += http_problems(config.http)
    list(named_variables(config.http.node, problems))
    tls = config.http.tls
    for key, written in (("ca", tls.ca), ("cert", tls.cert), ("key", tls.key)):
        if connects and written and not template.has_placeholder(written) and not os.path.exists(config.file(written)):
            problems.append(Problem(tls.place(key), f'the file "{written}" does not exist'))
    if tls.key and not tls.cert:
        problems.append(Problem(tls.place("key"), '"key" needs a "cert" beside it'))
    return problems
