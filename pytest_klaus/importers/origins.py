"""Moves the origins of URLs into the environment."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pytest_klaus.importers.draft import Draft
from pytest_klaus.importers.names import camel_case
from pytest_klaus.importers.placeholders import PLACEHOLDER, expressions

LOCAL_HOSTS = ("localhost", "127.0.0.1")

_ORIGIN = re.compile(r"(?i)(http|ws)s?://(\[[^\]/]*\]|[^/?#:]+)(?::[^/?#]*)?")


def _urls(draft: Draft) -> Iterator[tuple[dict[str, Any], str]]:
    for settings in (*(step.request for flow in draft.flows for step in flow.request_steps), draft.http):
        if "url" in settings:
            yield settings, "url"
        if isinstance(auth := settings.get("auth"), dict) and "oauth2" in auth:
            yield auth["oauth2"], "tokenUrl"


def name_origins(draft: Draft) -> None:
    """The commonest becomes `baseUrl`, unless the source has a variable for it. Others are named after their hosts.

    In a browser's session, those of the page's own site come first.
    """
    own_base = draft.base_variable = _own_base_variable(draft)
    found = [(owner, key, _ORIGIN.match(owner[key])) for owner, key in _urls(draft)]
    literal = [(owner, key, match) for owner, key, match in found if match and not expressions(match[0])]
    parts = {match[0]: (match[1].lower(), match[2]) for _, _, match in literal}
    environment = draft.environments[0]
    variables = {}
    own_requests = {id(step.request) for flow in draft.flows for step in flow.request_steps if step.is_own_site}
    of_own_site = {match[0] for owner, _, match in literal if id(owner) in own_requests}
    counts = Counter(match[0] for _, _, match in literal)
    for origin in sorted(counts, key=lambda origin: (origin not in of_own_site, -counts[origin])):
        scheme, host = parts[origin]
        environment.name = environment.name or ("local" if host in LOCAL_HOSTS else host)
        name = next((name for name, value in environment.values.items() if value == origin), None)
        if name is None or len(draft.environments) > 1:
            usual = "wsUrl" if scheme == "ws" else "otherUrl" if own_base else "baseUrl"
            is_address = not re.search(r"[^\W\d]", host) or ":" in host
            is_free = usual not in draft.names and usual != "otherUrl"
            name = usual if is_free or is_address else camel_case(host.split(".")[0], "url")
        variables[origin] = draft.define(name, origin)
    for owner, key, match in literal:
        owner[key] = variables[match[0]] + match.string[match.end() :]


def _own_base_variable(draft: Draft) -> str | None:
    """The environment's variable that most URLs start with, if that is not `baseUrl`: often Postman's `base_url`."""
    starts: Counter[str] = Counter()
    for owner, key in _urls(draft):
        if start := PLACEHOLDER.match(owner[key]):
            starts[expressions(start[0])[0]] += not owner[key].startswith("://", start.end())
        elif origin := _ORIGIN.match(owner[key]):
            starts[origin[0]] += 1
    name = max(+starts, key=lambda start: (starts[start], "://" not in start), default=None)
    return name if name != "baseUrl" and name in draft.environments[0].values else None
