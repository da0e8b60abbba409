"""Assigns an OS variable to each credential of an imported file, and keeps it out of names and comments."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

from pytest_klaus.importers.names import unused, words
from pytest_klaus.importers.placeholders import (
    PLACEHOLDER,
    as_prose,
    literal_part,
    placeholder,
    rewritten,
    sole_expression,
)
from pytest_klaus.masking import shapes
from pytest_klaus.masking.detector import Detector, Find
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.replacing import mask_text
from pytest_klaus.masking.rules import DEFAULT_RULES, Kind
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.masking.texts import credentials_in
from pytest_klaus.model.records import MASK

_STRING = re.compile(r"""(["'`])((?:\\.|[^\\\n])*?)\1""")
_STRING_OR_COMMENT = re.compile(rf"{_STRING.pattern}|(?<!\S)//.*|/\*[\s\S]*?\*/")
_NAMED_NUMBER = re.compile(r"(\b\w{1,60} ?[:=] ?)\d{4,}")
_HANDLES_SECRETS = re.compile(
    r"(?i)hmac|crypt|btoa|base64|(?<!de)(?<!as)sign|secret|passw|auth(?!or(?!i[sz]))|api.?key"
)
_MIN_LENGTH = 4


def looks_random(value: str) -> bool:
    return shapes.looks_random(literal_part(value))


def is_credential(name: str, value: str = "") -> bool:
    """Without a value: whether the name alone says so."""
    rank = DEFAULT_RULES.rank(name)
    return not shapes.is_constant(value) if rank >= Rank.CREDENTIAL else rank > Rank.ORDINARY and looks_random(value)


def credentials_of(value: Any) -> list[Find]:
    """Those that have no placeholder in them."""
    detector = Detector(DEFAULT_RULES)
    detector.value(value)
    return [find for find in detector.finds if not PLACEHOLDER.search(find.text)]


def with_embedded_replaced(text: str, replace: Callable[[str, str], str]) -> str:
    """Replaces the credentials in unparsed text, such as XML or JavaScript, with `replace(name, value)`."""
    pieces, position = list[str](), 0
    for hit in credentials_in(text, DEFAULT_RULES, is_sent=True):
        # A placeholder looks random too.
        if hit.kind not in (Kind.RANDOM, Kind.KEY) or not PLACEHOLDER.search(hit.value) or looks_random(hit.value):
            name = hit.name or ("password" if hit.kind is Kind.URL_PASSWORD else "token")
            pieces += text[position : hit.start], replace(name, text[hit.start : hit.end])
            position = hit.end
    return "".join(pieces) + text[position:]


class Occurrence(NamedTuple):
    """A place where a credential was found, and the OS variable's name that this place suggests."""

    name: str
    place: str


class Credentials:
    def __init__(self) -> None:
        # Each OS variable's name, with where in the source its value was found.
        self.os_variables: dict[str, str] = {}
        # By OS variable. One that the source itself names, as a shell script does with $NAME, has no entry.
        self.occurrences: dict[str, list[Occurrence]] = {}
        # The OS variable for each name that was asked for.
        self._asked: dict[str, str] = {}
        # The OS variable for each value.
        self._names: dict[str, str] = {}
        # Each encoding of a value (base64, URL, JSON), with the expression that produces it.
        self._spellings: dict[str, str] = {}
        # The spellings by their first characters, so that a text is searched only for those that it may hold.
        self._by_start: dict[str, list[str]] = defaultdict(list)
        self._secrets = Secrets()

    def ask_for(self, name: str, place: str) -> str:
        """The placeholder for a credential whose value the file does not hold."""
        if (plain := _os_name(name)) not in self._asked:
            self._asked[plain] = self._new_variable(plain, place)
        return self._found(self._asked[plain], plain, place)

    def add(self, name: str, value: str, place: str) -> str:
        """Assigns an OS variable to `value`, and returns its placeholder."""
        plain = _os_name(name)
        if value not in self._names:
            self._names[value] = self._new_variable(plain, place)
            self._learn(value, f"env.{self._names[value]}")
        return self._found(self._names[value], plain, place)

    def hide(self, source: Any) -> None:
        """Keeps the credentials in a part of the file that is not imported out of descriptions and comments."""
        for find in credentials_of(source):
            self._secrets.guess(find.text)

    def is_asked_for(self, variable: str) -> bool:
        return variable in self._asked.values()

    def _new_variable(self, plain: str, place: str) -> str:
        self.os_variables[variable := unused(plain, self.os_variables, "{}_{}")] = place
        return variable

    def _found(self, variable: str, plain: str, place: str) -> str:
        self.occurrences.setdefault(variable, []).append(Occurrence(plain, place))
        return placeholder(f"env.{variable}")

    def _learn(self, value: str, code: str) -> None:
        self._secrets.guess(value)
        if len(value) >= _MIN_LENGTH:
            data = value.encode("utf-8", "replace")
            spellings = {
                base64.b64encode(data).decode(): f"{code} | base64",
                quote_plus(data): f"{code} | urlencode",
                quote(data, safe=""): f"{code} | urlencode",
                unquote(value): f"{code} | urldecode",
                json.dumps(value, ensure_ascii=False)[1:-1]: f"({code} | json)[1:-1]",
                value: code,
            }
            for spelling in spellings.keys() - self._spellings.keys():
                self._spellings[spelling] = spellings[spelling]
                self._by_start[spelling[:_MIN_LENGTH]].append(spelling)

    def _replace(self, text: str, replacement: Callable[[str], str]) -> str:
        def in_literal(literal: str) -> str:
            starts = {literal[at : at + _MIN_LENGTH] for at in range(len(literal))} & self._by_start.keys()
            found = [spelling for start in starts for spelling in self._by_start[start] if spelling in literal]
            # A short value is replaced only where it is a whole word.
            choices = [
                re.escape(spelling) if len(spelling) >= 12 else rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"
                for spelling in sorted(found, key=len, reverse=True)
            ]
            return re.sub("|".join(choices), lambda match: replacement(match[0]), literal) if found else literal

        return rewritten(text, in_literal) if self._by_start else text

    def with_placeholders(self, text: str) -> str:
        """`text` with a placeholder for each known credential, also inside the strings of expressions."""

        def replacement(found: str) -> str:
            return found if shapes.is_plain_word(found) else placeholder(self._spellings[found])

        def in_string(string: re.Match[str]) -> str:
            if not PLACEHOLDER.search(marked := self._replace(string[0], replacement)):
                return string[0]
            if whole := sole_expression(marked[1:-1]):
                return f"({whole})" if " " in whole else whole
            joined = rewritten(marked, expression=lambda code: f"' ~ ({code}) ~ '")
            return f"({joined.removeprefix(chr(39) * 2 + ' ~ ').removesuffix(' ~ ' + chr(39) * 2)})"

        text = rewritten(text, expression=lambda code: placeholder(_STRING.sub(in_string, code)))
        return self._replace(text, replacement)

    def masked(self, text: str) -> str:
        """A name, description or message with its credentials masked."""
        text = with_embedded_replaced(text, lambda _, value: value if PLACEHOLDER.search(value) else MASK)
        text = self._replace(text, lambda found: found if shapes.is_plain_word(found) else MASK)
        return mask_text(as_prose(text), self._secrets)

    def masked_code(self, code: str) -> str:
        """A script without its comments. Any string may be a key, so all are masked if it signs or authenticates."""
        hides_all = bool(_HANDLES_SECRETS.search(code))

        def string(match: re.Match[str]) -> str:
            is_hidden = hides_all or looks_random(match[2]) or match[2] in self._names
            return f"{match[1]}{MASK}{match[1]}" if is_hidden else match[0]

        code = _STRING_OR_COMMENT.sub(lambda match: string(match) if match[1] else "", code)
        code = _NAMED_NUMBER.sub(lambda match: match[1] + MASK if is_credential(match[1]) else match[0], code)
        return self.masked(code)


def _os_name(name: str) -> str:
    """Always starts with API_, so that an imported file cannot read PWD or AWS_SECRET_ACCESS_KEY."""
    parts = [word for word in words(name[-60:]) if word.isascii() and word not in ("x", "api")]
    return "_".join(["api", *(parts or ["secret"])]).replace("api_apikey", "api_key").upper()
