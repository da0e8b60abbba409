"""Finds credentials in text that is not parsed: a URL, a form, XML, HTML, GraphQL, a log, or JSON that is broken.

Every pattern here must take time in proportion to the text, whatever a server sends.
"""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from pytest_klaus.base import lazy
from pytest_klaus.masking import encodings, shapes
from pytest_klaus.masking.names import Rank
from pytest_klaus.masking.rules import Kind, Rules, credential_start, is_credential_number

# Text without a match holds nothing that the search below would find.
HINT = shapes.hint_pattern("=<%&\"'`", r"""(?<=[=<%])|(?<=:)[\s"'`\\\[{]|(?<=["'`])[:,]|(?<=&)[#\w]++;""")
_SHAPE_HINT = shapes.hint_pattern()

_STRING = r"""b?(?P<quote>["'`])(?:""(?=[^"]))?(?P<value>(?:\\.|(?!(?P=quote))[^\\\n])*+)"""
_NUMBER = r"(?P<number>-?\d[\d.]*+)(?![\w:-])"
# A name, up to where its value would start: `name=`, `name: `, `"name": `, `["name"] == ` or `set("name", `.
# One after a `$` is a GraphQL variable, and what follows is its type.
_NAMED = lazy.pattern(
    r"""(?<![\w.$-])(?P<name>[\w.-]++)"""
    r"""(?:(?:(?P<closed>\]?["'`]\]?)\s{0,40}+|\[?\]| is(?=:)| )?(?P<sign>:|==?=?>?)|(?P<comma>["'],))"""
)
_VALUE = lazy.pattern(rf"\s{{0,40}}+(?:{_STRING}|(?P<bracket>[\[{{])|{_NUMBER})")
_NEXT_TOKEN = lazy.pattern(
    rf"[\s,]*+(?:(?:{_STRING}(?P=quote)?|(?P<word>[A-Za-z_*][\w*]*+))(?P<colon>\s*+:)?"
    rf"|(?P<bracket>[\[\]{{}}])|{_NUMBER})"
)
# A parameter's value: in a URL or a form, amid other text, and if only a random one counts.
_PARAMETER = lazy.pattern(r"[^&#]*+")
_PARAMETER_IN_TEXT = lazy.pattern(r"""(?:[^&#;,\s"'<>\\]|[;,'](?![\w-]{1,40}=)(?=[^\s"&]))*+""")
_RANDOM_PARAMETER = lazy.pattern(r"[\w.~+/%:|-]*+=*+")
_URL_OR_FORM = lazy.pattern(r"""[^\s"'<\[{]\S*+""")
_CODE = lazy.pattern(r"[A-Za-z_.]++[(),\[]")
_LINE_VALUE = lazy.pattern(
    r""" (?P<value>(?:[A-Za-z]{3,9} (?=[^\s"]{8}))?[^\s"'`,;{}\[\]()<>$\\]++)(?P<end>\r?\n|\Z)?"""
)
_XML_TAG = lazy.pattern(r"<(?:\w++:)?(?P<name>[\w.-]++)(?:\s[^<>]{0,300}+)?>")
_XML_TEXT = lazy.pattern(
    r"\s*+(?:<(?:\w++:)?[Vv]alue>\s*+)?(?:<!\[CDATA\[(?P<data>(?:[^\]]|\](?!\]>))*+)|(?P<text>[^<>]++)(?=</|\Z))"
)
# The name is itself a value: an HTML input or meta tag, a part of a multipart body, {"name": ..., "value": ...}.
_FIELD = lazy.pattern(
    r"""\b(?:(?:name|key)["']? ?[:=] ?["']|name=|type=["']?(?=password))(?P<name>[\w.\[\]-]{1,80}+)(?:["']|(?=[ >]))"""
)
_ATTRIBUTE = rf"""\b(?:value|content)["']? ?(?:[:=] ?{_STRING}|=(?P<bare>[^\s"'<>]++))"""
_FIELD_VALUE = lazy.pattern(
    rf"[^<>{{}}]{{0,200}}?{_ATTRIBUTE}|>(?P<text>[^<>\s]++)</(?:entry|param|property|setting|item|string|textarea)\b"
    r"|(?:\r?\n[^\r\n]{1,99})?\r?\n\r?\n(?P<part>[^\r\n]++)"
)
_VALUE_BEFORE_FIELD = lazy.pattern(rf"{_ATTRIBUTE}[^<>]*+\Z")
_MAX_TAG = 1000
_KINDS_OF_SHAPE = {
    "jwt": Kind.JWT,
    "password": Kind.URL_PASSWORD,
    "user": Kind.URL_PASSWORD,
    "bearer": Kind.HEADER,
    "basic": Kind.HEADER,
}


class Hit(NamedTuple):
    start: int
    end: int
    kind: Kind
    # What the text calls it, such as `api_key`, and the sign that follows that. Empty for one found by its shape.
    name: str
    sign: str
    # With the escapes around it undone.
    value: str


def credentials_in(text: str, rules: Rules, *, is_sent: bool = False, is_handed_out: bool = False) -> list[Hit]:
    """In ascending order, and none inside another. Escaped text is searched too, such as a URL in a query."""
    hits: list[Hit] = []
    for layer in reversed(encodings.layers(text)):
        if hits:
            offsets = encodings.offsets_before_peeling(layer, [offset for hit in hits for offset in hit[:2]])
            hits = [Hit(next(offsets), next(offsets), *hit[2:]) for hit in hits]
        own = _Search(layer, rules, is_sent, is_handed_out).hits()
        # With its escapes undone, a string may seem to end elsewhere.
        starts = {hit.start for hit in own if hit.name}
        hits = _without_overlaps([*own, *(hit for hit in hits if hit.start not in starts)])
    return hits


def _without_overlaps(hits: list[Hit]) -> list[Hit]:
    kept: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end)):
        if not kept or hit.start >= kept[-1].end:
            kept.append(hit)
        elif hit.end > kept[-1].end:
            kept.append(hit._replace(start=kept[-1].end))
    return kept


class _Ranks(dict[str, Rank]):
    """The rank of each name, worked out once: a page has thousands of names, and few different ones."""

    def __init__(self, rules: Rules, is_handed_out: bool) -> None:
        self._rank = partial(rules.rank, is_handed_out=is_handed_out)

    def __missing__(self, name: str) -> Rank:
        return self.setdefault(name, self._rank(name))


class _Search:
    def __init__(self, text: str, rules: Rules, is_sent: bool, is_handed_out: bool) -> None:
        self._text = text
        self._rules = rules
        self._is_sent = is_sent
        self._is_handed_out = is_handed_out
        self._hits: list[Hit] = []
        self._ranks = _Ranks(rules, is_handed_out)

    @cached_property
    def _has_brackets(self) -> bool:
        return "{" in self._text or "(" in self._text

    @cached_property
    def _is_url_or_form(self) -> bool:
        return bool(_URL_OR_FORM.fullmatch(self._text))

    def hits(self) -> list[Hit]:
        if self._rules.guesses and _SHAPE_HINT.search(self._text):
            self._hits += self._by_shape()
        self._by_name()
        if "<" in self._text:
            self._in_elements()
        if any(word in self._text for word in ("name", "key", "password")):
            self._in_fields()
        return self._hits

    def _judge(self, rank: Rank, name: str, sign: str, span: tuple[int, int], *, is_item: bool = False) -> bool:
        value = self._text[span[0] : span[1]]
        if (start := credential_start(rank, value, is_sent=self._is_sent, is_item=is_item)) is not None:
            self._hits.append(Hit(span[0] + start, span[1], Kind.of(rank), name, sign, value[start:]))
        return start is not None

    def _judge_number(self, rank: Rank, name: str, match: re.Match[str]) -> None:
        if is_credential_number(rank, match["number"]):
            self._hits.append(Hit(*match.span("number"), Kind.of(rank), name, ":", match["number"]))

    def _by_shape(self) -> Iterator[Hit]:
        for match in shapes.SHAPE.finditer(self._text):
            group = match.lastgroup or ""
            value = match[group]
            if group == "prefixed" and not shapes.looks_random(match["rest"]):
                continue
            if group in ("user", "link") and not shapes.looks_random(value):
                continue
            if group == "basic" and not shapes.basic_credential(value):
                continue
            if group == "bearer" and not (shapes.looks_random(value) or any(map(str.isdigit, value))):
                continue
            if not (shapes.is_blank(value) or shapes.is_constant(value)):
                yield Hit(*match.span(group), _KINDS_OF_SHAPE.get(group, Kind.KEY), "", "", value)

    def _by_name(self) -> None:
        position = 0
        for named in _NAMED.finditer(self._text):
            if (rank := self._ranks[named[1]]) > Rank.ORDINARY and named.start() >= position:
                position = self._after_name(rank, named)

    def _after_name(self, rank: Rank, named: re.Match[str]) -> int:
        """Judges the value that follows. Returns where the search goes on."""
        text, name, sign, start = self._text, named["name"], named["sign"], named.end()
        before = text[max(named.start() - 2, 0) : named.start()]
        if named["comma"] and before not in ("('", '("', "b'"):
            return start
        is_parameter = sign == "=" and text[start - 2] != " "
        is_in_query = is_parameter and (before.endswith(("?", "&")) or (not before and self._is_url_or_form))
        value = None if is_in_query else _VALUE.match(text, start)
        if value and value["quote"]:
            # In `"label": "Password:", "size": 8`, the quote after the colon ends a string.
            is_between_strings = not named["closed"] and value["value"].lstrip().startswith((",", "}", "]", "<", "+"))
            is_found = not is_between_strings and self._judge(rank, name, sign or ",", value.span("value"))
            return value.end() if is_found else start
        if value and value["bracket"]:
            return self._in_structure(rank, name, value.start("bracket")) if rank > Rank.NEARBY else start
        if is_parameter:
            return self._in_parameter(rank, name, start, before[-1:])
        if value:
            self._judge_number(rank, name, value)
        elif sign == ":" and (line := _LINE_VALUE.match(text, start)):
            # A line of headers or of YAML. Prose has colons too, so elsewhere the value must look like a credential.
            is_line = line["end"] is not None and "\n" in (line["end"][-1:] or before[-1:])
            word = line["value"].rpartition(" ")[2]
            # In source code or GraphQL, a word there is a type or a field.
            is_line = is_line and not (word.isidentifier() and self._has_brackets)
            if is_line or shapes.looks_random(word) or (shapes.is_distinctive(word) and re.search(r"\d", word)):
                self._judge(rank, name, sign, line.span("value"))
        return start

    def _in_parameter(self, rank: Rank, name: str, start: int, before: str) -> int:
        """`before` is the character before the name."""
        if rank < Rank.CREDENTIAL:
            pattern = _RANDOM_PARAMETER
        elif before in ("", "?", "&", "#") and self._is_url_or_form:
            pattern = _PARAMETER
        elif before in (" ", "(") and rank is not Rank.DECLARED and _CODE.match(self._text, start):
            return start
        else:
            pattern = _PARAMETER_IN_TEXT
        value = pattern.match(self._text, start)
        assert value is not None
        return value.end() if self._judge(rank, name, "=", value.span()) or rank >= Rank.CREDENTIAL else start

    def _in_structure(self, rank: Rank, name: str, position: int) -> int:
        """Follows a list or an object to its end, or as far as it reads like JSON. Returns that position."""
        # For each open bracket: the rank and the name of what it holds, and whether it is a list's.
        holders: list[tuple[Rank, str, bool]] = []
        while token := _NEXT_TOKEN.match(self._text, position):
            position, bracket = token.end(), token["bracket"]
            if bracket in ("[", "{"):
                holders.append((rank, name, bracket == "["))
            elif bracket:
                holders.pop()
                if not holders:
                    break
                rank, name, _ = holders[-1]
            elif token["colon"]:
                name = token["value"] or token["word"] or ""
                rank = self._rules.rank(name, holders[-1][0], is_handed_out=self._is_handed_out)
            elif token["number"]:
                self._judge_number(rank, name, token)
            elif not token["quote"] or self._judge(rank, name, ":", token.span("value"), is_item=holders[-1][2]):
                continue
            elif "=" in token["value"]:
                self._in_string(token.start("value"), token.end("value"))
        return position

    def _in_string(self, start: int, end: int) -> None:
        """For a URL in a structure, which the search for names has passed over."""
        for named in _NAMED.finditer(self._text, start, end):
            if named.start() >= start and named["sign"] == "=" and (rank := self._ranks[named["name"]]) > Rank.ORDINARY:
                start = self._in_parameter(rank, named["name"], named.end(), " ")

    def _in_elements(self) -> None:
        position = 0
        for tag in _XML_TAG.finditer(self._text):
            # In HTML, <code> is markup.
            if (rank := self._ranks[name := tag[1]]) <= Rank.ORDINARY or name == "code" or tag.start() < position:
                continue
            if content := _XML_TEXT.match(self._text, tag.end()):
                group, position = content.lastgroup or "", content.end()
                if position < len(self._text) or self._text.lstrip().startswith("<"):
                    start = content.start(group)
                    self._judge(rank, name, ">", (start, start + len(content[group].rstrip())))

    def _in_fields(self) -> None:
        for field in _FIELD.finditer(self._text):
            if (rank := self._rules.rank(field["name"])) <= Rank.ORDINARY:
                continue
            tag_start = self._text.rfind("<", max(field.start() - _MAX_TAG, 0), field.start())
            value = _FIELD_VALUE.match(self._text, field.end())
            if value is None and tag_start >= 0:
                value = _VALUE_BEFORE_FIELD.search(self._text, tag_start, field.start())
            if value:
                self._judge(rank, field["name"], "=", value.span(value.lastgroup or ""))
