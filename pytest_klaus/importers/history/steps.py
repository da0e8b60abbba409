"""Reads lines of history into a draft of one flow.

History has `***` for credentials. One in a response gets a stand-in, which a later request sends where it had a mask of
that name, so that the pipeline captures it as it would the real one. Any other is asked for as an OS variable.
"""

import re
import secrets
from collections.abc import Iterable
from typing import Any

from pytest_klaus.base.urls import one_by_one
from pytest_klaus.base.values import ABSENT, as_text
from pytest_klaus.importers.draft import Draft, DraftFlow, DraftStep, ResponseContent, Unsupported
from pytest_klaus.importers.fields import Field, change_fields
from pytest_klaus.importers.history.checks import assertions_for
from pytest_klaus.importers.names import words
from pytest_klaus.importers.requests import JSON, Pairs, request
from pytest_klaus.model.records import MASK, RecordedRequest, StepRecord

_KEYS = re.compile(r"(?:(?:access|auth|id|api|bearer) )?(?:token|jwt)|access|key")
_SCHEME_OF_AUTH = {"Basic": "basic", "Digest": "digest"}


def read_history(records: Iterable[StepRecord], name: str, depth: str) -> Draft:
    """`depth` says what to assert."""
    reader = _Reader(name)
    for record in records:
        reader.flow.steps.append(step := DraftStep(f"{record.step}, of the run {record.run_id[:8]}"))
        try:
            reader.add(record, step, depth)
        except Unsupported as error:
            step.request = {}
            step.lose(f"the request is left out: {error}")
    return reader.draft


def _user_of(record: StepRecord) -> str:
    body = record.request.body if record.request else None
    names = (body.get(key) for key in ("username", "user", "email", "login")) if isinstance(body, dict) else ()
    return next((name.partition("@")[0] for name in names if isinstance(name, str)), "")


class _Reader:
    def __init__(self, name: str) -> None:
        self.flow = DraftFlow(name)
        self.draft = Draft([self.flow])
        # The latest stand-in under each name, as its words.
        self._handed_out: dict[str, str] = {}
        self._cookies: set[str] = set()
        self._has_several_tokens = False
        # The users whose passwords were sent.
        self._users: list[str] = []

    def add(self, record: StepRecord, step: DraftStep, depth: str) -> None:
        sent, response = record.request, record.response
        if record.kind in ("ws", "call"):
            raise Unsupported("only HTTP requests are promoted")
        if not (sent and response):
            raise Unsupported("it got no response")
        if MASK in sent.url.split("://", 1)[-1].partition("/")[0].rpartition("@")[2]:
            raise Unsupported("its host is masked")
        headers, auth = self._headers(sent, step)
        step.request = request(sent.method, sent.url, headers, {}, auth) | self._body(sent, step)
        if step.request.get("headers", {}).get(name := "content-type") == JSON and not isinstance(sent.body, str):
            del step.request["headers"][name]
        step.request |= {"followRedirects": True} if record.redirects else {}
        change_fields(step.request, lambda field: self._unmasked(field, record, step))
        step.request = {key: part for key, part in step.request.items() if part or key == "body"}
        step.assertions = assertions_for(record, depth)
        if record.events:
            step.options["sse"] = {"maxEvents": min(len(record.events), 100)}
        body = "" if response.body is ABSENT else as_text(self._with_stand_ins(response.body, ""))
        step.response = ResponseContent([(name, as_text(value)) for name, value in response.headers.items()], body)
        self._cookies.update(re.findall(r"(?:^|, )([^=;, ]+)=", as_text(response.headers.get("set-cookie", ""))))

    def _headers(self, sent: RecordedRequest, step: DraftStep) -> tuple[Pairs, dict[str, Any] | None]:
        headers, auth = [], None
        for name, value in ((name, as_text(value)) for name, value in one_by_one(sent.headers)):
            if name.lower() == "authorization" and (scheme := _SCHEME_OF_AUTH.get(value.removesuffix(f" {MASK}"))):
                auth = {scheme: {"username": self.draft.define("username", "user"), "password": MASK}}
                step.lose("history does not have the user's name; set it in the variable username")
            elif name.lower() == "cookie":
                own = [pair for pair in value.split("; ") if pair.partition("=")[0] not in self._cookies]
                headers += [(name, "; ".join(own))] if own else []
                self.flow.http |= {"cookies": True} if len(own) < len(value.split("; ")) else {}
            else:
                headers.append((name.lower() if name.lower() == "content-type" else name, value))
        return headers, auth

    def _body(self, sent: RecordedRequest, step: DraftStep) -> dict[str, Any]:
        body = sent.body
        if sent.body_kind == "form" and isinstance(body, dict):
            return {"form": body}
        if sent.body_kind == "multipart" and isinstance(body, dict):
            return {"multipart": {name: self._part(part, step) for name, part in body.items()}}
        if sent.body_kind or sent.binary or sent.body_size:
            name = body.get("file") if isinstance(body, dict) else None
            return {"bodyFile": self.draft.upload(as_text(name or "body.bin"), step)}
        return {} if body is ABSENT else {"body": body}

    def _part(self, part: Any, step: DraftStep) -> Any:
        if isinstance(part, list):
            return [self._part(item, step) for item in part]
        if isinstance(part, dict) and "file" in part:
            return {"file": self.draft.upload(as_text(part["file"]), step), "filename": part["file"]}
        return part

    def _with_stand_ins(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: self._with_stand_ins(member, key) for key, member in value.items()}
        if value == MASK and "password" not in words(name):
            was_there = self._handed_out.pop(key := " ".join(words(name)), None)
            self._has_several_tokens |= bool(was_there and _KEYS.fullmatch(key))
            value = self._handed_out[key] = f"Z9{secrets.token_hex(16)}"
        return value

    def _unmasked(self, field: Field, record: StepRecord, step: DraftStep) -> Any:
        if not isinstance(text := field.value, str) or MASK not in text:
            return text
        name = "token" if field.name.lower() == "authorization" else field.name or "secret"
        if record.response and record.response.status == 401:
            return text.replace(MASK, self.draft.credentials.ask_for(f"wrong {name}", step.place))
        if "password" in words(name) and (user := _user_of(record)):
            self._users += [] if user in self._users else [user]
            name += "" if user == self._users[0] else f" {user}"
        found = self._handed_out.get(" ".join(word for word in words(name) if word != "x"))
        if name == "token":
            keys = [key for key in self._handed_out if _KEYS.fullmatch(key)]
            found = self._handed_out[next((key for key in keys if "access" in key), keys[-1])] if keys else None
            if self._has_several_tokens:
                step.lose("history cannot tell which token was sent; this is the last one that was received")
        return text.replace(MASK, found or self.draft.credentials.ask_for(name, step.place))
