"""Imports files in this process, and runs what comes of them."""

import json
from contextlib import chdir
from email import policy
from email.parser import BytesParser
from urllib.parse import parse_qsl, unquote

import yaml
from click.testing import CliRunner

from pytest_klaus.base.errors import DefinitionError
from pytest_klaus.cli.importing import import_
from pytest_klaus.flow.cases import Catalog, Choices
from tests.support.engine import Flows

# What each client adds by itself.
_OWN_HEADERS = {"user-agent", "accept-encoding", "connection", "content-length", "postman-token", "cache-control"}
_OWN_HEADERS |= {"expect", "transfer-encoding"}


class Imports(Flows):
    def load(self, *contents, name="source", out_dir="flows", working_folder="."):
        """Imports these texts or JSON values, and gives the report. The flows must be valid."""
        files = [
            self.write(f"{name}{number or ''}", content if isinstance(content, bytes) else _text(content).encode())
            for number, content in enumerate(contents)
        ]
        with chdir(self.folder / working_folder):
            arguments = [*map(str, files), "--out-dir", str(out_dir), "--json"]
            result = CliRunner().invoke(import_, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert self.problems() == ""
        self.report = json.loads(result.stdout)
        return self.report

    def refusal(self, *contents):
        try:
            self.load(*contents)
        except DefinitionError as error:
            assert not (self.folder / "flows").exists()
            return str(error)
        raise AssertionError("it was imported")

    @property
    def files(self):
        return sorted(path for path in (self.folder / "flows").rglob("*.yaml") if path.parent.name != "environments")

    @property
    def written(self):
        """The text of all that was written, and of the report."""
        texts = (file.read_text(encoding="utf-8") for file in self.folder.rglob("*.yaml"))
        return "\n".join([*texts, json.dumps(self.report, ensure_ascii=False)])

    @property
    def statuses_by_file(self):
        return {file["file"]: file["status"] for file in self.report["files"]}

    @property
    def losses(self):
        return [loss["message"] for loss in self.report["notImported"]]

    def parsed(self, index=0):
        return yaml.safe_load(self.files[index].read_bytes())

    def environment(self):
        return yaml.safe_load(self.read(self.report["files"][0]["file"]))

    def cases(self, env=None):
        catalog = Catalog(self.folder, self.folder, Choices(env))
        return [case for path in self.files for case in catalog.cases(path)]

    def received(self, *, exact_forms=True):
        """The requests that the API got since the last call, in a form that two clients can agree on."""
        found = [_comparable(*pair, exact_forms) for pair in zip(self.api.requests, self.api.bodies, strict=True)]
        self.api.requests.clear(), self.api.bodies.clear()
        return found


def _text(content):
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)


def _comparable(request, body, exact_forms):
    headers = sorted((name.lower(), value) for name, value in request.headers.items())
    content_type = request.headers.get("Content-Type", "")
    if content_type.startswith("multipart/"):
        message = BytesParser(policy=policy.HTTP).parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        body = [
            (dict(part["content-disposition"].params), part["content-type"], part.get_payload(decode=True))
            for part in message.iter_parts()
        ]
        headers = [(name, value.partition(";")[0] if name == "content-type" else value) for name, value in headers]
    elif "json" in content_type:
        try:
            body = json.loads(body, object_pairs_hook=list, parse_float=str)
        except ValueError:
            body = bytes(body)
    elif "urlencoded" in content_type and not exact_forms:
        body = parse_qsl(body.decode(), keep_blank_values=True)
    path, _, query = request.raw_path.partition("?")
    return {
        "method": request.method,
        "path": list(map(unquote, path.split("/"))),
        "query": [list(map(unquote, pair.split("=", 1))) for pair in query.split("&")],
        "headers": [header for header in headers if header[0] not in _OWN_HEADERS],
        "body": body,
    }


def collection(*items, **keys):
    schema = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
    return {"info": {"name": "Shop", "schema": schema}, "item": list(items)} | keys


def events(test="", before=""):
    scripts = {"prerequest": before, "test": test}
    return [{"listen": key, "script": {"exec": text.split("\n")}} for key, text in scripts.items() if text]


def item(name, url, method="GET", test="", before="", **request):
    return {"name": name, "request": {"method": method, "url": url} | request, "event": events(test, before)}


def folder(name, *items, **keys):
    return {"name": name, "item": list(items)} | keys


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def raw(text, language="json"):
    return {"mode": "raw", "raw": text, "options": {"raw": {"language": language}}}


def auth(kind, **settings):
    return {"type": kind, kind: pairs(**settings)}
