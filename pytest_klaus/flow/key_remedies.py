"""Suggestions for an unknown key: a typo, another tool's name for it, or the wrong indentation."""

import re
from collections.abc import Collection

from pytest_klaus.base.spelling import is_slip_of, nearest
from pytest_klaus.language.matchers.table import MATCHERS

_OTHER_TOOLS_KEYS = {"json": "body", "params": "query", "expect": "assert", "response": "assert", "save": "capture"}
_OTHER_TOOLS_KEYS |= {"all": "each", "every": "each", "some": "any", "distinct": "unique", "approx": "closeTo"}
_OTHER_TOOLS_KEYS |= {"after": "gt", "before": "lt", "tolerance": "within", "delta": "within"}
_MISPLACED_KEYS = (
    ({"assert", "capture", "retry", "sse"}, {"RequestBlock", "WebSocket"}, "it belongs to the step: indent it less"),
    ({"mask", "guard", "proxy", "tls"}, {"FlowDefinition", "HttpDefaults"}, "it belongs in klaus.config.yaml"),
    ({"path", "xpath"}, {"Nested"}, 'it belongs beside "not"'),
)
_NEGATED = r"(?:(?:does|is|must|should|do)?(?:not|n'?t)|never|non?|un|n|!)(.+)|(.+)not"
_NEGATIONS = {
    "exists": "exists: false",
    "null": "not: {equals: null}",
    "empty": "length: {min: 1}",
    "eq": "not: {equals: ...}",
    "in": "not: {oneOf: ...}",
    "matches": "not: {regex: ...}",
}
_NEGATIVES = {"ne": "eq", "noneof": "in", "excludes": "includes", "none": "any"}


def remedy_for_key(key: str, model: str, known: Collection[str], written: Collection[str]) -> str:
    unused = {name for name in known if name not in written}
    if _OTHER_TOOLS_KEYS.get(key) in unused:
        return f'did you mean "{_OTHER_TOOLS_KEYS[key]}"?'
    for keys, models, remedy in _MISPLACED_KEYS:
        if key in keys and model in models:
            return remedy
    return ("not" in known and _negation(key)) or nearest(key, unused) or f"known here: {', '.join(known)}"


def _negation(key: str) -> str:
    """How to write a negative matcher of other tools, such as notEquals. Empty if `key` is not one."""
    typed = re.sub(r"[-_ ]", "", key.lower())
    parts = re.fullmatch(_NEGATED, typed)
    rest = _NEGATIVES.get(typed) or (parts and (parts[1] or parts[2])) or ""
    ways = {name.lower(): f"not: {{{name}: ...}}" for name in MATCHERS} | _NEGATIONS
    near = (way for name, way in ways.items() if len(rest) > 3 and (is_slip_of(rest, name) or f"{rest}es" == name))
    way = ways.get(rest) or next(near, "")
    return way and f"write {way}"
