"""Writes a request with `query`, `form`, `auth` and YAML bodies, wherever these send the same as the original."""

import base64
import json
import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from pytest_klaus.base.urls import by_name
from pytest_klaus.base.values import ABSENT, parse_json
from pytest_klaus.importers.draft import DraftStep, Unsupported
from pytest_klaus.importers.placeholders import PLACEHOLDER
from pytest_klaus.model.records import header_value

FORM = "application/x-www-form-urlencoded"
JSON = "application/json"
MAX_BODY_CHARACTERS = 2**20

Pairs = list[tuple[str, str]]

_MAX_BODY_DEPTH = 60
_USERINFO = re.compile(r"(\w+://)([^/?#]*)@")
_GRAPHQL = re.compile(r"\s*(?:\{|(?:query|mutation|fragment)\b)")
_GRAPHQL_MEMBERS = {"query": str, "variables": dict, "operationName": str}
_SIGNATURE_HEADER = re.compile(r"(?i)signature|hmac|digest|content-md5")


def media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()


def is_json_type(content_type: str | None) -> bool:
    return bool(re.search(r"[/+]json$", media_type(content_type)))


def form_fields(pairs: Iterable[tuple[str, Any]], step: DraftStep) -> dict[str, Any]:
    listed = list(pairs)
    if not _repeats_are_together(listed):
        step.lose("fields of the same name are sent together, so the order of the form changes")
    return by_name(listed)


def text_part(text: str, options: dict[str, str]) -> Any:
    """A multipart field. It needs a mapping only if it has options, such as `contentType`."""
    return {"text": text} | options if options else text


def _repeats_are_together(pairs: list[tuple[str, Any]]) -> bool:
    return len(list(groupby(name for name, _ in pairs))) == len(dict(pairs))


def request(
    method: str, url: str, headers: Pairs, body: dict[str, Any], auth: Any = None, *, is_text: bool = False
) -> dict[str, Any]:
    """A step's `request`. `body` is empty or has one key, such as `body` or `multipart`. Raises Unsupported.

    `is_text`: the body must stay text, even if it is JSON.
    """
    url = url.strip().partition("#")[0]
    spellings = {name.lower(): name for name, _ in reversed(headers)}
    spellings.pop("content-length", None)
    named = by_name((spellings[name.lower()], value.strip()) for name, value in headers if name.lower() in spellings)
    if isinstance(cookies := named.get(spellings.get("cookie", "")), list):
        named[spellings["cookie"]] = "; ".join(cookies)
    if "authorization" in spellings and (auth or (auth := _auth(named[spellings["authorization"]]))):
        del named[spellings["authorization"]]
    if userinfo := _USERINFO.match(url):
        username, _, password = map(unquote, userinfo[2].partition(":"))
        url = userinfo[1] + url[userinfo.end() :]
        if "authorization" not in spellings:
            auth = auth or {"basic": {"username": username, "password": password}}
    content_type = str(header_value(named, "content-type") or "")
    if isinstance(text := body.get("body"), str):
        if len(text) > MAX_BODY_CHARACTERS:
            raise Unsupported(
                "its body is larger than the limit of 1 MiB; save it as a file, and send that as bodyFile"
            )
        if not (is_text or any(map(_SIGNATURE_HEADER.search, named))):
            body = _structured(text, content_type)
    if content_type and _is_implied(content_type, body):
        del named[spellings["content-type"]]
    base, _, query = url.partition("?")
    # A query with variables stays in the URL, since `query` would percent-encode their values.
    fields = None if PLACEHOLDER.search(query) else _exact_fields(query, in_form=False)
    optional = {"query": fields, "headers": named, "auth": auth}
    written = {"method": method, "url": base if fields else url}
    return written | {key: value for key, value in optional.items() if value} | body


def _auth(header: Any) -> dict[str, Any] | None:
    scheme, _, value = str(header).partition(" ")
    if scheme == "Bearer" and value:
        return {"bearer": {"token": value}}
    try:
        username, colon, password = base64.b64decode(value, validate=True).decode().partition(":")
    except ValueError:
        return None
    return {"basic": {"username": username, "password": password}} if scheme == "Basic" and colon else None


def _is_implied(content_type: str, body: dict[str, Any]) -> bool:
    if "multipart" in body:
        return media_type(content_type) == "multipart/form-data"
    is_json = "graphql" in body or not isinstance(body.get("body", ""), str)
    return content_type == (FORM if "form" in body else JSON if is_json else None)


def _structured(text: str, content_type: str) -> dict[str, Any]:
    if media_type(content_type) == FORM and not PLACEHOLDER.search(text):
        fields = _exact_fields(text, in_form=True)
        return {"form": fields} if fields else {"body": text}
    value = json_container(text) if is_json_type(content_type) else ABSENT
    is_operation = isinstance(value, dict) and _GRAPHQL.match(str(value.get("query")))
    if is_operation and all(
        member != "" and type(member) is _GRAPHQL_MEMBERS.get(key) for key, member in value.items()
    ):
        return {"graphql": value}
    return {"body": text if value is ABSENT else value}


def json_container(text: str) -> Any:
    """The JSON object or array in `text`. ABSENT if there is none, or YAML would change it, as with repeated keys."""
    value = parse_json(text, _MAX_BODY_DEPTH)
    if not isinstance(value, dict | list) or (re.search(r"(?i)\\ud[89a-f]", text) and _has_lone_surrogate(value)):
        return ABSENT
    repeats: list[bool] = []
    json.loads(text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
    return ABSENT if any(repeats) else value


def _has_lone_surrogate(value: Any) -> bool:
    return bool(re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)))


def _exact_fields(text: str, *, in_form: bool) -> dict[str, Any] | None:
    """The fields of a query or form, or None if a flow would not encode them back to exactly `text`."""
    encode = quote_plus if in_form else lambda piece: quote(piece, safe="")
    split = (pair.partition("=") for pair in text.split("&"))
    pairs = [(unquote_plus(name), unquote_plus(value) if equals else None) for name, equals, value in split]
    fields = by_name(pairs)
    is_listed_bare = any(isinstance(value, list) and None in value for value in fields.values())
    if "" in fields or is_listed_bare or not _repeats_are_together(pairs) or not text.isascii():
        return None
    again = "&".join(encode(name) + ("" if value is None else f"={encode(value)}") for name, value in pairs)
    return fields if again == text else None
