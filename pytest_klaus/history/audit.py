"""Finds credentials that history holds in the clear. It reports where, never what."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pytest_klaus.credentials import COOKIE_VALUE, JWT, MEMBER, PAIR, USERINFO, is_clear, is_credential_name
from pytest_klaus.history.reader import Reader
from pytest_klaus.history.run_log import run_log_lines
from pytest_klaus.history.store import DayFile
from pytest_klaus.records import CREDENTIAL_HEADERS, UNMASKED_FIELDS, JsonObject, StepRecord
from pytest_klaus.run_records import FlowRecord
from pytest_klaus.values import as_text, is_number, member_path, parse_json, parse_line

# (path below the searched value, kind of credential, header to mask, variable to mask)
_Find = tuple[str, str, str, str]

_PLAIN_NAME = re.compile(r"[\w.-]{1,40}")
# Every other field is searched, so that a new one cannot be missed.
_NOT_SEARCHED = {"request", "response"} | {
    stored
    for name, stored in zip(StepRecord.__struct_fields__, StepRecord.__struct_encode_fields__, strict=True)
    if name in UNMASKED_FIELDS
}
_NOT_SEARCHED_IN_A_SIDE = {"method", "status", "headers", "maskedTypes"}
# Cache of the keys that neither are a credential nor are named like one. Most lines repeat the same keys.
_harmless_keys: set[str] = set()
_MAX_HARMLESS_KEYS = 10_000


class Exposure(NamedTuple):
    """Where history holds a credential in the clear."""

    flow: str
    step: str
    path: str
    kind: str
    # The header or the variable that a setting must name to mask it.
    header: str = ""
    variable: str = ""

    @property
    def member(self) -> str:
        """The name for `mask.members`, if the value was sent or received. Unlike `secrets`, that needs no capture."""
        return self.variable if self.path.startswith(("request", "response", "events", "redirects")) else ""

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
    for line, entry in reader.lines(file):
        if entry and isinstance(stored := parse_line(line), dict) and (finds := _in(stored)):
            for found in dict.fromkeys(finds):
                yield Exposure(entry.flow, entry.step, *found)


def _in_run_log(reader: Reader, file: DayFile) -> Iterator[Exposure]:
    for _, line in run_log_lines(reader, file):
        if isinstance(line, FlowRecord):
            texts = {"problem": line.problem, "reason": line.reason, "param": line.param, "row": line.row}
            for found in dict.fromkeys(_below("run", _in_value(texts))):
                yield Exposure(line.flow, "(flow)", *found)
        elif line:
            messages = [problem.message for problem in line.problems]
            for found in dict.fromkeys(_below("run.problems", _in_value(messages))):
                yield Exposure("(run)", "(run)", *found)


def _below(path: str, finds: Sequence[_Find]) -> list[_Find]:
    """Prefixes the finds with `path`. Paths are built on the way back up, since most values have no finds."""
    return [(path + where, kind, header, variable) for where, kind, header, variable in finds]


def _in(line: JsonObject) -> list[_Find]:
    finds: list[_Find] = []
    for side in ("request", "response"):
        if isinstance(message := line.get(side), dict):
            if isinstance(headers := message.get("headers"), dict):
                for name, value in headers.items():
                    finds += _in_header(side, name, value if type(value) is str else as_text(value))
            for key, value in message.items():
                if key not in _NOT_SEARCHED_IN_A_SIDE and (found := _in_value(value)):
                    finds += _below(f"{side}.{_shown(key)}", found)
    for key, value in line.items():
        if key not in _NOT_SEARCHED and (found := _in_value(value)):
            finds += _below(_shown(key), found)
    return finds


@lru_cache(maxsize=256)
def _in_header(side: str, name: str, value: str) -> Sequence[_Find]:
    finds: Sequence[_Find]
    if (lower := name.lower()) in ("cookie", "set-cookie"):
        finds = [("", "cookie", "", "")] if any(map(is_clear, COOKIE_VALUE.findall(value) or [value])) else ()
    elif lower in CREDENTIAL_HEADERS or is_credential_name(name):
        finds = [("", "auth header", "", "")] if is_clear(value) else ()
    else:
        finds = _in_text(value, "")
    if not finds:
        return ()
    path = member_path(f"{side}.headers", _shown(name))
    return [(path + where, kind, _shown(lower), "") for where, kind, *_ in finds]


def _in_value(value: Any, name: str = "") -> Sequence[_Find]:
    """`name` is the key that `value` stands under."""
    kind = type(value)
    if kind is str:
        return _in_text(value, name)
    finds: list[_Find] = []
    if kind is dict:
        for key, member in value.items():
            # Fast path: skips most members without a function call.
            if key in _harmless_keys:
                if (member_kind := type(member)) is str:
                    if not ("=" in member or "@" in member or "eyJ" in member or '"' in member):
                        continue
                elif member_kind is not dict and member_kind is not list:
                    continue
            elif JWT.search(key):
                finds.append(("", "JWT", "", "token"))
            elif not is_credential_name(key) and len(_harmless_keys) < _MAX_HARMLESS_KEYS:
                _harmless_keys.add(key)
            if found := _in_value(member, key):
                finds += _below(member_path("", _shown(key)), found)
    elif kind is list:
        for item in value:
            if found := _in_value(item, name):
                finds += _below("[*]", found)
    elif is_number(value) and is_credential_name(name):
        finds.append(("", "named like a credential", "", _shown(name)))
    return finds


def _in_text(text: str, name: str) -> Sequence[_Find]:
    starts_as_json = text.startswith(("{", "["))
    if starts_as_json and isinstance(inner := parse_json(text), dict | list):
        return _in_value(inner, name)
    if "eyJ" in text and JWT.search(text):
        return [("", "JWT", "", name if name == _shown(name) else "token")]
    if name and is_credential_name(name) and is_clear(text):
        return [("", "named like a credential", "", _shown(name))]
    finds: list[_Find] = []
    if "@" in text and any(map(is_clear, USERINFO.findall(text))):
        finds.append(("", "password in a URL", "", ""))
    if "=" in text:
        finds += _in_pairs(PAIR.findall(text), "=")
    if starts_as_json:
        finds += _in_pairs([(key, quoted or number) for key, quoted, number in MEMBER.findall(text)], ":")
    return finds


def _in_pairs(pairs: list[tuple[str, str]], sign: str) -> list[_Find]:
    return [
        (f" ({_shown(key)}{sign})", "named like a credential", "", _shown(key))
        for key, value in pairs
        if is_credential_name(key) and is_clear(value)
    ]


@lru_cache(maxsize=4096)
def _shown(name: str) -> str:
    """The name, or "*" if it could itself be a credential."""
    return name if _PLAIN_NAME.fullmatch(name) and not JWT.search(name) else "*"
