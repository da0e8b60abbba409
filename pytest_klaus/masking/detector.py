"""The one walk over values and records that finds credentials. It returns a copy with each of them masked."""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from pytest_klaus.base import lazy
from pytest_klaus.base.urls import ROUTE_VARIABLE
from pytest_klaus.base.values import compact, is_number
from pytest_klaus.masking import shapes
from pytest_klaus.masking.names import Rank, hands_out_credentials, is_session_cookie
from pytest_klaus.masking.needles import Span
from pytest_klaus.masking.replacing import blanked
from pytest_klaus.masking.rules import Kind, Rules, credential_start, is_credential_number
from pytest_klaus.masking.secrets import Secrets, merged
from pytest_klaus.masking.texts import HINT, credentials_in
from pytest_klaus.model.records import (
    MASK,
    RecordedEvent,
    RecordedMessage,
    RecordedRequest,
    RecordedResponse,
    StepRecord,
)

# The way to a value: the trail of what holds it, and its own name. The name of a list's item is None.
Trail = tuple["Trail", str | None] | None

_MAX_CACHED = 5000
# The token or a cookie in a header that the user lists is a secret too, if it has this many characters.
_MIN_PIECE_OF_HEADER = 8
_SCHEME = lazy.pattern(r"[A-Za-z][\w-]{1,19} +(?=\S)")
_ARGUMENT = lazy.pattern(r"\b(\w++)\s*+:\s*+\$(\w+)")
_COOKIE = lazy.pattern(r"(?:^|;) *+(?:(?P<name>[^=;]*+)=)?(?P<value>[^;]*+)")
# History joins repeated headers with a comma, and the date in Expires has one too.
_SET_COOKIE = lazy.pattern(r"(?:^|, (?=[^;,=\s]++=))(?:(?P<name>[^=;]*+)=)?(?P<value>(?:[^;,]|,(?! [^;,=\s]++=))*+)")


class Find(NamedTuple):
    text: str
    kind: Kind
    # The name that it stands under: a member's, a header's or, within a text, a parameter's. It may be empty.
    name: str
    trail: Trail
    # For one within a text: the sign between its name and itself.
    sign: str = ""
    # False for one that is likely harmless elsewhere: the cookie `region=eu-west-1`, or a UUID under `key`.
    may_recur: bool = True


class Detector:
    """One search. `finds` gathers what it has masked. A list or an object without a credential is not copied."""

    def __init__(self, rules: Rules, secrets: Secrets | None = None) -> None:
        """Declared `secrets` are masked along with a text's credentials: one that a mask has cut could not be found."""
        self.finds: list[Find] = []
        self.rules = rules
        self._secrets = secrets.declared if secrets else None
        self._is_sent = False
        self._is_handed_out = False

    def exchange(self, record: StepRecord) -> StepRecord:
        """Searches all that was sent and received."""
        changes: dict[str, Any] = {}
        if request := record.request:
            changes["request"] = self.request(self._by_route(request, record.operation or record.route or ""))
        if response := record.response:
            is_page = "html" in str(response.headers.get("content-type"))
            hands_out = request and response.status < 400 and hands_out_credentials(request.method, request.url)
            changes["response"] = self._response(response, is_handed_out=bool(hands_out) and not is_page)
        if record.events:
            changes["events"] = list(map(self._event, record.events))
        if record.redirects:
            changes["redirects"] = self.value(record.redirects, (None, "redirects"))
        return replace(record, **changes) if self.finds else record

    def _by_route(self, request: RecordedRequest, route: str) -> RecordedRequest:
        """A segment of the path stands under the name that the route gives it, as in `/files/{token}`."""
        if "{" not in route or self.rules.ordinary_names.issuperset(ROUTE_VARIABLE.findall(route)):
            return request
        path, mark, query = request.url.partition("?")
        segments = path.split("/")
        # A route may lack the base path.
        for index, written in zip(range(len(segments) - 1, 2, -1), reversed(route.split("/")[1:]), strict=False):
            if not (variable := ROUTE_VARIABLE.fullmatch(written)):
                continue
            if (rank := self.rules.rank(variable[1])) >= Rank.CREDENTIAL and shapes.is_distinctive(segments[index]):
                segments[index] = self.value(segments[index], ((None, "request"), "url"), variable[1], rank)
        return replace(request, url="/".join(segments) + mark + query)

    def _by_argument(self, body: Any, trail: Trail) -> Any:
        """A GraphQL variable stands under the name of the argument that it is given to, as in `login(password: $p)`."""
        if not (type(body) is dict and type(body.get("query")) is str and type(body.get("variables")) is dict):
            return body
        variables = dict(body["variables"])
        for name, variable in _ARGUMENT.findall(body["query"]):
            if variable in variables and (rank := self.rules.rank(name)) >= Rank.CREDENTIAL:
                variables[variable] = self.value(variables[variable], ((trail, "variables"), variable), name, rank)
        return body | {"variables": variables}

    def request(self, request: RecordedRequest) -> RecordedRequest:
        # What a test sends as a password is one, even if it reads like an error message.
        self._is_sent, trail, count = True, (None, "request"), len(self.finds)
        changes = {"url": self.value(request.url, (trail, "url")), "headers": self.headers(request.headers, trail)}
        changes |= self._body(request, trail, Rank.ORDINARY)
        if "body" in changes:
            changes["body"] = self._by_argument(changes["body"], (trail, "body"))
        self._is_sent = False
        return replace(request, **changes) if len(self.finds) > count else request

    def _response(self, response: RecordedResponse, *, is_handed_out: bool) -> RecordedResponse:
        trail, count = (None, "response"), len(self.finds)
        changes: dict[str, Any] = {"headers": self.headers(response.headers, trail)}
        self._is_handed_out = is_handed_out
        changes |= self._body(response, trail, self.rules.rank("", is_handed_out=is_handed_out))
        if response.text or response.text_start:
            changes["text"] = self.value(response.text, (trail, "text"))
            changes["text_start"] = self.value(response.text_start, (trail, "textStart"))
        self._is_handed_out = False
        return replace(response, **changes) if len(self.finds) > count else response

    def _body(self, message: RecordedMessage, trail: Trail, rank: Rank) -> dict[str, Any]:
        if message.body_start:
            return {"body_start": self.value(message.body_start, (trail, "bodyStart"))}
        return {"body": self.value(message.body, (trail, "body"), "", rank)}

    def _event(self, event: RecordedEvent) -> RecordedEvent:
        trail, count = ((None, "events"), None), len(self.finds)
        data, start = self.value(event.data, (trail, "data")), self.value(event.data_start, (trail, "dataStart"))
        return replace(event, data=data, data_start=start) if len(self.finds) > count else event

    def headers(self, headers: dict[str, Any], holder: Trail) -> dict[str, Any]:
        harmless, changed = self.rules.harmless_headers, {}
        for pair in headers.items():
            name, value = pair
            if self._is_sent or type(value) is not str or pair not in harmless:
                count = len(self.finds)
                changed[name] = self.header(name, value, ((holder, "headers"), name))
                if len(self.finds) == count and changed[name] is value and type(value) is str and not self._is_sent:
                    _remember(harmless, pair)
        return headers | changed if changed else headers

    def header(self, name: str, value: Any, trail: Trail = None) -> Any:
        if isinstance(value, list):
            return [self.header(name, line, trail) for line in value]
        rank, lower, count = self.rules.header_rank(name), name.lower(), len(self.finds)
        if not isinstance(value, str) or rank < Rank.CREDENTIAL:
            return self.value(value, trail, name, rank)
        if lower in ("cookie", "set-cookie"):
            spans = self._cookies(_COOKIE if lower == "cookie" else _SET_COOKIE, value, trail, rank)
        else:
            spans = self._authorization(name, value, trail)
        if rank is not Rank.DECLARED:
            return self._blanked(value, spans)
        pieces = [find.text for find in self.finds[count:] if len(find.text) >= _MIN_PIECE_OF_HEADER]
        self.finds += (Find(text, Kind.DECLARED, name, trail) for text in (value, *pieces))
        return MASK

    def _cookies(self, pattern: re.Pattern[str], header: str, trail: Trail, rank: Rank) -> list[Span]:
        spans = []
        for cookie in pattern.finditer(header):
            name, value = (cookie["name"] or "").strip(), cookie["value"].strip('" ')
            if not shapes.is_blank(value) and (rank is Rank.DECLARED or self.rules.rank(name) is not Rank.REVEALED):
                may_recur = is_session_cookie(name) or (shapes.looks_random(value) and not shapes.UUID.fullmatch(value))
                self.finds.append(Find(value, Kind.COOKIE, name, trail, may_recur=may_recur))
                spans.append(cookie.span("value"))
        return spans

    def _authorization(self, name: str, header: str, trail: Trail) -> list[Span]:
        """The scheme stays, so that a copied curl command works once the token is put in."""
        scheme = (_SCHEME if name.lower().endswith("authorization") else shapes.SCHEME).match(header)
        start = scheme.end() if scheme else 0
        if credential_start(Rank.CREDENTIAL, header[start:], is_sent=True) is None:
            return []
        self.finds.append(Find(header[start:], Kind.HEADER, name, trail))
        if header.lower().startswith("basic ") and (password := shapes.basic_credential(header[start:])):
            self.finds.append(Find(password, Kind.HEADER, name, trail))
        return [(start, len(header))]

    def value(
        self, value: Any, trail: Trail = None, name: str = "", rank: Rank = Rank.ORDINARY, *, is_item: bool = False
    ) -> Any:
        """`name` is the one that the value stands under, and `rank` is that of its place."""
        if isinstance(value, str):
            return self._text(value, trail, name, rank, is_item)
        if isinstance(value, dict):
            return self._members(value, trail, rank)
        if isinstance(value, list):
            count, below = len(self.finds), (trail, None)
            items = [self.value(item, below, name, rank, is_item=True) for item in value]
            return items if len(self.finds) > count else value
        if rank >= Rank.CREDENTIAL and is_number(value) and is_credential_number(rank, spelling := compact(value)):
            self.finds.append(Find(spelling, Kind.of(rank), name, trail))
            return MASK
        return value

    def _members(self, members: dict[str, Any], trail: Trail, holder: Rank) -> dict[str, Any]:
        rules, count = self.rules, len(self.finds)
        is_ordinary_place = holder < Rank.GROUP and not self._is_handed_out
        ordinary_names = rules.ordinary_names if is_ordinary_place else ()
        changed = {}
        for name, member in members.items():
            if name in ordinary_names:
                # The usual case, kept free of calls.
                if (kind := type(member)) is int or (kind is str and not HINT.search(member)) or member is None:
                    continue
                rank = Rank.ORDINARY
            else:
                rank = self._rank_of_member(name, members, trail, holder)
            if (masked := self.value(member, (trail, name), name, rank)) is not member:
                changed[name] = masked
        return members | changed if len(self.finds) > count else members

    def _rank_of_member(self, name: str, members: dict[str, Any], trail: Trail, holder: Rank) -> Rank:
        rules, count = self.rules, len(self.finds)
        # A name may itself be a credential. It is masked where the found ones recur, which keeps names apart.
        self._text(name, trail, "", Rank.ORDINARY, False)
        rank = rules.rank(name, holder, is_handed_out=self._is_handed_out)
        if name.lower() == "value":
            # As in {"name": "DB_PASSWORD", "value": "..."}.
            label = next(filter(None, map(members.get, ("name", "key", "Name", "Key"))), None)
            return max(rank, rules.rank(label)) if isinstance(label, str) and rank is not Rank.REVEALED else rank
        if rank is Rank.ORDINARY and len(self.finds) == count:
            _remember(rules.ordinary_names, name)
        return rank

    def _text(self, text: str, trail: Trail, name: str, rank: Rank, is_item: bool) -> str:
        rules = self.rules
        if (start := credential_start(rank, text, is_sent=self._is_sent, is_item=is_item)) is not None:
            is_jwt = rank is not Rank.DECLARED and text.startswith("eyJ", start)
            may_be_id = rank is Rank.UNCLEAR and name and not self._is_sent and shapes.UUID.fullmatch(text)
            kind = Kind.JWT if is_jwt else Kind.of(rank)
            self.finds.append(Find(text[start:], kind, name, trail, may_recur=not may_be_id))
            return self._blanked(text, [(start, len(text))]) if start else MASK
        # Without guesses every name has that rank, and a text may still hold a listed member.
        is_searched = rank is not Rank.REVEALED if rules.guesses else bool(rules.members)
        if not (is_searched and HINT.search(text)):
            return text
        # Only a whole body is handed out: the parameters of a link in it are not.
        is_handed_out = self._is_handed_out and not name and not is_item
        hits = credentials_in(text, rules, is_sent=self._is_sent, is_handed_out=is_handed_out)
        self.finds += (Find(hit.value, hit.kind, hit.name or name, trail, hit.sign) for hit in hits)
        return self._blanked(text, [(hit.start, hit.end) for hit in hits])

    def _blanked(self, text: str, spans: list[Span]) -> str:
        if not spans:
            return text
        return blanked(text, merged([*spans, *(self._secrets.spans(text) if self._secrets else ())]))


def _remember(cache: set[Any], key: Any) -> None:
    if len(cache) >= _MAX_CACHED:
        cache.clear()
    cache.add(key)
