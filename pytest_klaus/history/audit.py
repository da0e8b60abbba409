"""Finds credentials that history holds in the clear. It reports where, never what."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import run_log_lines
from pytest_klaus.history.store import DayFile
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, JsonObject
from pytest_klaus.run_records import FlowRecord
from pytest_klaus.values import as_text, is_number, member_path, parse_json

# A place, the kind of credential, and the header or else the variable to mask.
_Find = tuple[str, str, str, str]

_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{6,}\.[\w-]{2,}\.[\w-]*")
_CREDENTIAL_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|pwd|secret|token|jwt|authorization|cookie|credentials?|session[-_]?id"
    r"|(?:api|access|secret|private)[-_]?key)$",
    re.IGNORECASE,
)
_CURSOR_NAME = re.compile(r"page|next|continuation|cursor", re.IGNORECASE)
_PAIR = re.compile(r"(?:^|[?&#\s])([\w.-]{1,64})=([^&#\s]+)")
_USERINFO = re.compile(r"://[^/?#@:\s]*:([^/?#@\s]+)@")
_SCHEME = re.compile(r"^(?:basic|bearer|token|digest)\b", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r"(?:^|[;,] *)(?!(?i:path|domain|expires|max-age|samesite|priority)=)[^=;, ]+=([^;,]*)")
_PLAIN_NAME = re.compile(r"[\w.-]{1,40}")


class Exposure(NamedTuple):
    """A place where history holds a credential in the clear."""

    flow: str
    step: str
    place: str
    kind: str
    # The header or the variable that a setting must name to mask it.
    header: str = ""
    variable: str = ""

    @property
    def setting(self) -> str:
        if self.header:
            return f"mask.headers: [{self.header}]"
        return f"secrets: [{self.variable}]" if self.variable else "auth.basic, in place of user:password@"


def audit(reader: Reader) -> tuple[Counter[Exposure], list[Path]]:
    """Each exposure with the number of lines that have it, and the files that those are in."""
    exposures: Counter[Exposure] = Counter()
    files: set[Path] = set()
    for file in reader.all_files:
        for exposure in _in_run_log(reader, file) if file.is_run_log else _in_steps(reader, file):
            exposures[exposure] += 1
            files.add(file.path)
    return exposures, sorted(files)


def _in_steps(reader: Reader, file: DayFile) -> Iterator[Exposure]:
    for entry in reader.entries(file):
        for found in dict.fromkeys(_in(entry.record().as_json())):
            yield Exposure(entry.flow, entry.step, *found)


def _in_run_log(reader: Reader, file: DayFile) -> Iterator[Exposure]:
    for _, line in run_log_lines(reader, file):
        if isinstance(line, FlowRecord):
            texts = {"problem": line.problem, "reason": line.reason, "param": line.param}
            for found in dict.fromkeys(_in_value("run", "", texts)):
                yield Exposure(line.flow, "(flow)", *found)
        elif line:
            for found in dict.fromkeys(_in_value("run.problems", "", [problem.message for problem in line.problems])):
                yield Exposure("(run)", "(run)", *found)


def _in(record: JsonObject) -> Iterator[_Find]:
    for side in ("request", "response"):
        message = record.get(side, {})
        for name, value in message.get("headers", {}).items():
            yield from _in_header(side, name, as_text(value))
        for key in ("url", "body", "bodyStart", "text"):
            yield from _in_value(f"{side}.{key}", "", message.get(key))
    for key in ("events", "assertions", "redirects", "error"):
        yield from _in_value(key, "", record.get(key))


def _in_header(side: str, name: str, value: str) -> Iterator[_Find]:
    place, header = member_path(f"{side}.headers", _shown(name)), _shown(name.lower())
    if name.lower() in ("cookie", "set-cookie"):
        if any(map(_is_clear, _COOKIE_VALUE.findall(value) or [value])):
            yield place, "cookie", header, ""
    elif name.lower() in CREDENTIAL_HEADERS or _is_credential_name(name):
        if _is_clear(value):
            yield place, "auth header", header, ""
    else:
        yield from ((where, kind, header, "") for where, kind, *_ in _in_value(place, "", value))


def _in_value(place: str, name: str, value: Any) -> Iterator[_Find]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _in_value(place, "", key if _JWT.search(key) else None)
            yield from _in_value(member_path(place, _shown(key)), key, member)
    elif isinstance(value, list):
        for item in value:
            yield from _in_value(f"{place}[*]", name, item)
    elif isinstance(value, str) and value[:1] in ("{", "[") and isinstance(inner := parse_json(value), dict | list):
        yield from _in_value(place, name, inner)
    elif isinstance(value, str) and _JWT.search(value):
        yield place, "JWT", "", name if name == _shown(name) else "token"
    elif (isinstance(value, str) or is_number(value)) and _is_credential_name(name) and _is_clear(as_text(value)):
        yield place, "named like a credential", "", _shown(name)
    elif isinstance(value, str):
        if any(map(_is_clear, _USERINFO.findall(value))):
            yield place, "password in a URL", "", ""
        for key, paired in _PAIR.findall(value):
            if _is_credential_name(key) and _is_clear(paired):
                yield f"{place} ({_shown(key)}=)", "named like a credential", "", _shown(key)


def _is_credential_name(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name[-40:])) and not _CURSOR_NAME.search(name)


def _is_clear(value: str) -> bool:
    return any(character.isalnum() for character in _SCHEME.sub("", value).replace(MASK, ""))


def _shown(name: str) -> str:
    """A key may itself be the credential."""
    return name if _PLAIN_NAME.fullmatch(name) and not _JWT.search(name) else "*"
