"""Finds the ids and tokens that requests took from earlier responses, and captures them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from pytest_klaus.base.values import as_text, parse_json
from pytest_klaus.importers.credentials import credentials_of, is_credential, looks_random
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep
from pytest_klaus.importers.fields import Field, change_fields, resource
from pytest_klaus.importers.names import camel_case, json_path, singular, words
from pytest_klaus.importers.placeholders import placeholder, rewritten
from pytest_klaus.importers.requests import is_json_type

_ID_WORDS = {"id", "ids", "uuid", "guid", "uid", "pk", "slug", "key", "number", "no", "ref", "reference", "code", "sku"}
_ID_WORDS |= {"cursor", "etag", "version", "handle", "sha", "nonce", "state"}
_WRAPPERS = {"data", "items", "item", "result", "results", "node", "edges", "nodes", "value", "content", "payload"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?")
_PIECES = (re.compile(r"[\w.~+/-]{8,}=*"), re.compile(r"[\w-]{8,}"))
_SERVER_HEADER = re.compile(r"etag|authorization|.*(?:token|csrf|xsrf|session|nonce|cursor|-id|-key)")
_TAG = re.compile(r"(?i)<(?:input|meta)\s[^<>]{1,4000}>")
_ATTRIBUTE = re.compile(r"""\b(name|value|content)=(["'])(.*?)\2""")
_IN_SCRIPT = re.compile(r"""(?<![\w-])([\w-]{1,40})(["']?\s{0,3}[:=]\s{0,3}["'])([\w.~+/=-]{8,})["']""")
_MAX_CANDIDATES_PER_VALUE = 50


@dataclass(eq=False)
class _Candidate:
    """A value in a response that a later request may send back."""

    step: DraftStep
    # What to write under `capture`.
    source: Any
    name: str
    # What it belongs to: `order` for the id of an order.
    owner: str
    is_number: bool = False
    # The filters that turn the captured value into the one that was sent.
    filter: str = ""
    # Set once the value is captured.
    variable: str = ""

    @property
    def is_in_list(self) -> bool:
        return isinstance(self.source, str) and bool(re.search(r"\[\d", self.source))


def add_captures(flow: DraftFlow, draft: Draft) -> None:
    capturer = _Capturer(flow, draft)
    for step in flow.request_steps:
        if step.response:
            capturer.replace_in_request(step)
            capturer.remember_response(step)


def _nouns(*names: str) -> set[str]:
    return {singular(word) for name in names for word in words(name)} - _ID_WORDS - _WRAPPERS


def is_id_name(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(words(name)[-1:])


def _is_distinctive(text: str) -> bool:
    """Whether the text is unlikely to occur twice by chance."""
    is_mixed = re.search(r"\d", text) or (len(text) >= 12 and re.search(r"[A-Z].*[a-z].*[A-Z].*[A-Z]", text))
    return len(text) >= 8 and bool(is_mixed) and " " not in text and not _TIME.fullmatch(text)


class _Capturer:
    def __init__(self, flow: DraftFlow, draft: Draft) -> None:
        self._flow = flow
        self._draft = draft
        self._candidates: dict[str, list[_Candidate]] = defaultdict(list)
        # Values that a request sent before any response had them. The client chose these, so they are not captured.
        self._client_values: set[str | tuple[str, str]] = set()

    def replace_in_request(self, step: DraftStep) -> None:
        change_fields(step.request, self._field)

    def remember_response(self, step: DraftStep) -> None:
        for text, candidate in _candidates(step):
            if text and text not in self._client_values and len(self._candidates[text]) < _MAX_CANDIDATES_PER_VALUE:
                self._candidates[text].append(candidate)

    def _field(self, field: Field) -> Any:
        text = as_text(field.value)
        if candidate := self._best(field, text):
            code = self._capture(candidate, text)
            is_number = not isinstance(field.value, str)
            return placeholder(f"{code} | {'typed' if candidate.is_number else 'number'}" if is_number else code)
        self._client_values.add(text if _is_distinctive(text) else (field.name, text))
        if not isinstance(field.value, str):
            return field.value
        for pieces in _PIECES:
            text = rewritten(text, lambda literal: pieces.sub(self._piece, literal))  # noqa: B023
        return text

    def _piece(self, match: re.Match[str]) -> str:
        candidate = self._best(Field("text", "", match[0]), match[0])
        return placeholder(self._capture(candidate, match[0])) if candidate else match[0]

    def _best(self, field: Field, text: str) -> _Candidate | None:
        if text not in self._candidates or (field.name, text) in self._client_values:
            return None
        wanted = _nouns(field.name) or _nouns(field.owner)

        def rank(candidate: _Candidate) -> tuple[bool, ...]:
            agrees = bool(wanted & (_nouns(candidate.name) or _nouns(candidate.owner)))
            return agrees, bool(candidate.variable), not candidate.step.is_page, not candidate.is_in_list

        def fits(candidate: _Candidate) -> bool:
            if _is_distinctive(text) or (is_credential(candidate.name, text) and is_credential(field.name, text)):
                return True
            if not is_id_name(candidate.name) or field.kind == "text":
                return False
            if not (field.kind == "path" or is_id_name(field.name) or field.name.lower() == "if-match"):
                return rank(candidate)[0] and field.kind != "header"
            # A short id such as 1 may match by chance, so the names must agree, unless a request just created it.
            was_created = candidate.step.request.get("method") != "GET" and not candidate.is_in_list
            return (
                rank(candidate)[0]
                or candidate.name == "etag"
                or (was_created and not re.fullmatch(r"api|v|rest", field.name))
            )

        # On a tie, a token comes from the first response that had it, and a short id from the latest.
        candidates = self._candidates[text] if _is_distinctive(text) else reversed(self._candidates[text])
        return max(filter(fits, candidates), key=rank, default=None)

    def _capture(self, candidate: _Candidate, text: str) -> str:
        if not candidate.variable:
            is_bare = not _nouns(candidate.name) and candidate.name != "etag"
            name = camel_case(singular(candidate.owner) if is_bare else "", re.sub(r"(?i)^x-", "", candidate.name))
            candidate.variable = self._draft.new_name(name)
            candidate.step.captures[candidate.variable] = candidate.source
            if is_credential(candidate.name, text) or credentials_of(text):
                self._flow.secrets.append(candidate.variable)
        return candidate.variable + candidate.filter


def _candidates(step: DraftStep) -> Iterator[tuple[str, _Candidate]]:
    assert step.response is not None
    headers, text = step.response
    owner = resource(step.request["url"])
    content_type = dict(headers).get("content-type", "")
    if is_json_type(content_type):
        yield from _in_json(step, parse_json(text), (), owner)
    elif "html" in content_type:
        yield from _in_page(step, text)
    elif looks_random(text.strip()):
        yield text.strip(), _Candidate(step, {"regex": r"\S+"}, owner or "token", "")
    for name, value in headers:
        if name == "set-cookie":
            cookie, _, value = value.partition(";")[0].partition("=")
            for spelling, decoding in {unquote(value): " | urldecode", value: ""}.items():
                yield spelling, _Candidate(step, {"cookie": cookie.strip()}, cookie, "", filter=decoding)
        elif name == "location":
            yield from _in_location(step, value)
        elif _SERVER_HEADER.fullmatch(name):
            token = value.removeprefix("Bearer ")
            source = {"header": name} | ({"regex": r"Bearer (.+)"} if token != value else {})
            yield token, _Candidate(step, source, "token" if name == "authorization" else name, owner)


def _in_json(step: DraftStep, value: Any, keys: tuple[str | int, ...], owner: str) -> Iterator[tuple[str, _Candidate]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _in_json(step, member, (*keys, key), owner)
    elif type(value) in (str, int) and len(text := str(value)) < 10_000:
        *above, name = [key for key in keys if isinstance(key, str)] or ["id"]
        if _is_distinctive(text) or is_id_name(name) or is_credential(name, text):
            owner = next((key for key in reversed(above) if key not in _WRAPPERS), owner)
            yield text, _Candidate(step, json_path(keys), name, owner, is_number=type(value) is int)
            if re.match(r"https?://|/", text):
                for piece, pattern, part, holder in _in_url(text):
                    filters = f" | match('{pattern}'){_decoding(part)}"
                    yield piece, _Candidate(step, json_path(keys), f"{holder} {name}", holder, filter=filters)


def _decoding(url_part: str) -> str:
    return "" if url_part == "id" else " | urldecode"


def _in_url(url: str) -> Iterator[tuple[str, str, str, str]]:
    """Each part of a URL that may be an id: its value, a regex that finds it, its name, and what it belongs to."""
    for match in re.finditer(
        r"(?<![/:])/([A-Za-z_-]+)/(?=([\w.~-]*\d[\w.~-]*)(?:[/?#]|$))|^/([A-Za-z_-]+)/(?=(\d+))", url
    ):
        holder = match[1] or match[3]
        yield match[2] or match[4], f"/{holder}/([^/?#]+)", "id", holder
    for name, value in re.findall(r"[?&#]([\w-]+)=([^&#]{8,})", url):
        yield unquote(value), f"[?&#]{name}=([^&#]+)", name, ""


def _in_location(step: DraftStep, url: str) -> Iterator[tuple[str, _Candidate]]:
    for text, pattern, name, owner in _in_url(url):
        source = {"header": "Location", "regex": pattern}
        yield text, _Candidate(step, source, name, owner, filter=_decoding(name))


def _in_page(step: DraftStep, page: str) -> Iterator[tuple[str, _Candidate]]:
    for tag in _TAG.findall(page):
        found = {match[1]: match for match in _ATTRIBUTE.finditer(tag)}
        name, value = found.get("name"), found.get("value") or found.get("content")
        if name and value and (_is_distinctive(value[3]) or is_credential(name[3], value[3])):
            parts = [re.escape(name[0]), f"{value[1]}={value[2]}([^{value[2]}]*){value[2]}"]
            pattern = "[^>]*".join(parts if name.start() < value.start() else reversed(parts))
            yield value[3], _Candidate(step, {"regex": pattern}, name[3], "")
    for name, between, value in _IN_SCRIPT.findall(page):
        if is_credential(name, value):
            yield value, _Candidate(step, {"regex": f"""{re.escape(name + between)}([^"']+)"""}, name, "")
