"""Which variables a flow sends in a credential's place. Its text tells this before any of them has a value."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pytest_klaus.flow.cases import Case
from pytest_klaus.flow.loader import Flow
from pytest_klaus.flow.model import Step
from pytest_klaus.flow.requests import source_of
from pytest_klaus.flow.source import Node
from pytest_klaus.language import template
from pytest_klaus.masking.detector import Detector, Find
from pytest_klaus.masking.names import Rank, is_session_cookie
from pytest_klaus.masking.rules import Kind, Rules
from pytest_klaus.masking.shapes import SCHEME

# For each variable, the rank of its value: CREDENTIAL if it is all of one, and UNCLEAR if it is a part or may be one.
Uses = dict[str, Rank]

# Stands for a placeholder while the detector searches a request as it is written. It looks random, as a token does.
_STAND_IN = "Zq7xK2mV9wL{}p4RtY8nB3c"
_STAND_INS = re.compile(_STAND_IN.format("((?:[0-9a-f]{2})+)"))
_MAX_DEPTH = 4
_SURE = (Kind.HEADER, Kind.NAMED, Kind.URL_PASSWORD)
_NAMES_IN_PATH = re.compile(r"""\$(?:\.([\w.-]+)|\[['"]([^'"]+)['"]\])?""")


def credential_uses(flows: Iterable[Flow], case: Case, declared: Iterable[str]) -> Uses:
    """`flows` run together, and so share variables. `declared` are the names of those that are secret anyway."""
    flows, rules = list(flows), case.config.mask.rules
    uses = dict.fromkeys(declared := set(declared), Rank.CREDENTIAL)
    found = [*(use for flow in flows for use in _sent_by(flow, rules))]
    found += (use for settings in case.shared_http for use in _in_request(settings.node, rules))
    pending = [*uses.items(), *found]
    while pending:
        name, rank = pending.pop()
        uses[name] = max(rank, uses.get(name, rank))
        sources = (source for flow in flows for source in _sources(name, rank, flow))
        # `with: {user: "{{user.profile}}"}` would otherwise make ever longer names.
        sources = (source for source in sources if source[0].count(".") <= _MAX_DEPTH)
        pending += (source for source in sources if source[1] > uses.get(source[0], Rank.ORDINARY))
    captured = {name for flow in flows for name in flow.captured}
    # A part may as well be a user's name from the environment, which must stay readable.
    wanted = (name for name, rank in uses.items() if rank is Rank.CREDENTIAL or name.partition(".")[0] in captured)
    return {name: uses[name] for name in wanted if name not in declared and not name.startswith(template.OS_PREFIX)}


def with_inner_captures(names: Iterable[str], flows: Iterable[Flow]) -> set[str]:
    """`names`, and the captures of inner flows that `flow` steps pass on under these names."""
    found, pending, callers = set[str](), list(names), [flow for flow in flows if flow.inner]
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += (inner for flow in callers for inner in _inner_captures(name, flow))
    return found


@lru_cache(maxsize=256)
def _sent_by(flow: Flow, rules: Rules) -> list[tuple[str, Rank]]:
    uses = [*_in_request(flow.written.written("http"), rules), *_in_variables(flow.written.written("vars"), rules)]
    for step in flow.steps:
        if block := step.request or step.ws:
            uses += _in_request(block.node, rules)
        if step.vars or step.arguments:
            uses += _in_variables(step.written("vars"), rules)
            uses += (_in_request if step.call else _in_variables)(step.written("with"), rules)
    return list(dict.fromkeys(uses))


def _in_request(node: Node | None, rules: Rules) -> Iterator[tuple[str, Rank]]:
    for key, member in node.value.items() if node else ():
        if key == "headers" and type(member.value) is dict:
            for name, header in member.value.items():
                for line in header.children() or [header]:
                    yield from _in_header(name, line.typed or "", rules)
        # The variables of `auth` are secret in any case, apart from the user's name.
        elif key != "auth" and (written := _templates(member)):
            detector = Detector(rules)
            detector.value(written, None, key, rules.rank(key))
            yield from _uses(detector.finds)


@lru_cache(maxsize=256)
def _in_header(name: str, text: str, rules: Rules) -> list[tuple[str, Rank]]:
    detector = Detector(rules)
    detector.header(name, _with_stand_ins(text))
    return _uses(detector.finds)


def _in_variables(node: Node | None, rules: Rules) -> list[tuple[str, Rank]]:
    """A variable may hold a whole body."""
    detector = Detector(rules)
    detector.value([*map(_templates, node.children())] if node else [])
    return _uses(detector.finds)


def _templates(node: Node) -> Any:
    """The value of `node` with stand-ins for its placeholders. Whatever has none is left out."""
    if type(node.value) is dict:
        return {key: found for key, member in node.value.items() if (found := _templates(member))}
    if type(node.value) is list:
        return [*filter(None, map(_templates, node.value))]
    return _with_stand_ins(node.value) if type(node.value) is str else ""


def _with_stand_ins(text: str) -> str:
    """Empty if `text` has no placeholder."""
    if template.has_placeholder(text):
        with suppress(ValueError):
            return "".join(part if isinstance(part, str) else _stand_in(part) for part in template.parse(text))
    return ""


def _stand_in(placeholder: template.Placeholder) -> str:
    return _STAND_IN.format((placeholder.expression or placeholder.name).encode("utf-8", "replace").hex())


def _uses(finds: list[Find]) -> list[tuple[str, Rank]]:
    uses = []
    for find in finds:
        is_sure = find.kind in _SURE or (find.kind is Kind.COOKIE and is_session_cookie(find.name))
        is_whole = is_sure and _STAND_INS.fullmatch(find.text)
        for code in (bytes.fromhex(digits).decode() for digits in _STAND_INS.findall(find.text)):
            for name in template.carried_names(f"{{{{ {code} }}}}"):
                uses.append((name, Rank.CREDENTIAL if is_whole and name == code else Rank.UNCLEAR))
    return uses


def _sources(name: str, rank: Rank, flow: Flow) -> Iterator[tuple[str, Rank]]:
    """The variables from which `flow` gives the variable `name` its value."""
    yield from _made_of(name, rank, flow.written.vars)
    for step in flow.steps:
        if step.vars or step.arguments:
            yield from (*_made_of(name, rank, step.vars), *_made_of(name, rank, step.arguments))
        if step.for_each is not None:
            yield from _made_of(name, rank, {step.item_name: step.for_each})
    yield from ((inner, rank) for inner in _inner_captures(name, flow))


def _made_of(name: str, rank: Rank, variables: Mapping[str, Any]) -> Iterator[tuple[str, Rank]]:
    root, _, rest = name.partition(".")
    written = variables.get(root)
    while rest and isinstance(written, dict):
        key, _, rest = rest.partition(".")
        written = written.get(key)
    for text in written if isinstance(written, list) else [written]:
        if isinstance(text, str) and template.has_placeholder(text):
            first, *more = template.parse(SCHEME.sub("", text, 1) if SCHEME.match(text) else text)
            for source in template.carried_names(text):
                is_same = not (more or rest or isinstance(first, str)) and first.name == source
                # `login: "{{user}}"` and `{{login.key}}` make `user.key` a credential, and not all of `user`.
                yield (source, rank) if is_same else (f"{source}.{rest}" if rest else source, Rank.UNCLEAR)


def _inner_captures(name: str, flow: Flow) -> Iterator[str]:
    root, dot, rest = name.partition(".")
    for step in (step for step in flow.steps if step.flow) if flow.inner else ():
        if root in step.capture or root in step.collect:
            yield from _read_by(step, root, dot + rest, flow.inner[step.name])


def _read_by(step: Step, capture: str, below: str, inner: Flow) -> Iterable[str]:
    """The inner flow's captures that this one takes. All of them, unless it is by a path that starts with a name."""
    source = source_of(step.capture.get(capture) or step.collect[capture])
    if not isinstance(source, str) or not (start := _NAMES_IN_PATH.match(source)):
        return inner.captured
    path = start[1] or start[2] or ""
    if start.end() == len(source):
        path = (path + below).strip(".")
    return [path] if path.partition(".")[0] in inner.captured else inner.captured
