"""Makes a masked record safe to commit, by hiding all that `klaus history audit` would report."""

import re
from typing import Any

import msgspec

from pytest_klaus.credentials import JWT, MEMBER, PAIR, USERINFO, is_clear, is_credential_name
from pytest_klaus.engine.masking import learn_header, mask_record
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.records import CREDENTIAL_HEADERS, MASK, UNMASKED_FIELDS, StepRecord
from pytest_klaus.values import compact, is_number, parse_json

# A shorter value is hidden only under its own name. Searched for elsewhere, it would match by chance.
_MIN_ECHO = 8
_WHOLE = {
    stored
    for name, stored in zip(StepRecord.__struct_fields__, StepRecord.__struct_encode_fields__, strict=True)
    if name in UNMASKED_FIELDS
}


def without_credentials(record: StepRecord, found: Secrets | None = None) -> StepRecord:
    """`found` gathers what was hidden, so that it is also hidden where it recurs in this record or a later one."""
    hider = _Hider(Secrets() if found is None else found)
    line = record.as_json()
    for key in line.keys() - _WHOLE:
        if key in record.sides:
            side = line[key]
            side["headers"] = {name: hider.header(name, value) for name, value in side["headers"].items()}
            side |= {part: hider.value(side[part]) for part in side.keys() - {"headers", "maskedTypes"}}
        else:
            line[key] = hider.value(line[key])
    return mask_record(msgspec.convert(line, StepRecord), hider.found)


class _Hider:
    def __init__(self, found: Secrets) -> None:
        self.found = found

    def header(self, name: str, value: Any) -> Any:
        if name.lower() not in CREDENTIAL_HEADERS and not is_credential_name(name):
            return self.value(value)
        if isinstance(value, str) and len(value) >= _MIN_ECHO and MASK not in value:
            learn_header(value, self.found)
        return MASK if is_clear(str(value)) else value

    def value(self, value: Any, name: str = "") -> Any:
        """`name` is the key that `value` stands under."""
        if isinstance(value, dict):
            return {self._in_words(key): self.value(member, key) for key, member in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if not isinstance(value, str):
            return self._hide(compact(value)) if is_number(value) and is_credential_name(name) else value
        if value.startswith(("{", "[")) and isinstance(inner := parse_json(value), dict | list):
            return value if (hidden := self.value(inner, name)) == inner else compact(hidden)
        return self._hide(value) if name and is_credential_name(name) and is_clear(value) else self._in_words(value)

    def _in_words(self, text: str) -> str:
        text = JWT.sub(lambda match: self._hide(match[0]), text) if "eyJ" in text else text
        text = USERINFO.sub(self._hide_last_group, text) if "@" in text else text
        text = PAIR.sub(self._hide_if_named, text) if "=" in text else text
        return MEMBER.sub(self._hide_if_named, text) if text.startswith(("{", "[")) else text

    def _hide_if_named(self, match: re.Match[str]) -> str:
        return self._hide_last_group(match) if is_credential_name(match[1]) else match[0]

    def _hide_last_group(self, match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        return (
            match.string[match.start() : start] + self._hide(match.string[start:end]) + match.string[end : match.end()]
        )

    def _hide(self, text: str) -> str:
        if len(text) >= _MIN_ECHO and MASK not in text:
            self.found.add(text)
        return MASK
