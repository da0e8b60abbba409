"""Moves the origins of URLs into the environment."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pytest_klaus.importers.draft import Draft
from pytest_klaus.importers.names import camel_case
from pytest_klaus.importers.placeholders import expressions

_ORIGIN = re.compile(r"(?i)(http|ws)s?://(\[[^\]/]*\]|[^/?#:]+)(?::[^/?#]*)?")


def _urls(draft: Draft) -> Iterator[tuple[dict[str, Any], str]]:
    for step in (step for flow in draft.flows for step in flow.request_steps):
        yield step.request, "url"
        if isinstance(auth := step.request.get("auth"), dict) and "oauth2" in auth:
            yield auth["oauth2"], "tokenUrl"


def name_origins(draft: Draft) -> None:
    """The commonest becomes `baseUrl`. The others are named after their hosts."""
    found = [(owner, key, _ORIGIN.match(owner[key])) for owner, key in _urls(draft)]
    literal = [(owner, key, match) for owner, key, match in found if match and not expressions(match[0])]
    parts = {match[0]: (match[1].lower(), match[2]) for _, _, match in literal}
    environment = draft.environments[0]
    variables = {}
    for origin, _ in Counter(match[0] for _, _, match in literal).most_common():
        scheme, host = parts[origin]
        is_address = not re.search(r"[^\W\d]", host) or ":" in host
        environment.name = environment.name or ("local" if host in ("localhost", "127.0.0.1") else host)
        name = next((name for name, value in environment.values.items() if value == origin), None)
        usual = "baseUrl" if scheme == "http" else "wsUrl"
        if name is None or len(draft.environments) > 1:
            name = usual if usual not in draft.names or is_address else camel_case(host.split(".")[0], "url")
        variables[origin] = draft.define(name, origin)
    for owner, key, match in literal:
        owner[key] = variables[match[0]] + match.string[match.end() :]
