"""Takes variables from a response."""

from typing import Any

from pytest_klaus.engine.checks import not_json, what_is_there
from pytest_klaus.engine.scope import Scope
from pytest_klaus.errors import StepError
from pytest_klaus.flow.model import Capture, Step
from pytest_klaus.language import patterns
from pytest_klaus.language.jsonpath import find
from pytest_klaus.transport.cookies import Jar, name_and_value
from pytest_klaus.transport.messages import Response
from pytest_klaus.values import ABSENT, parsed_if_json


def capture_all(step: Step, response: Response, jar: Jar | None, scope: Scope) -> tuple[dict[str, Any], list[str]]:
    """The values found, and the reason for each that was not. Those that are secrets are known as such from now."""
    values, misses = {}, []
    for name, source in step.capture.items():
        try:
            values[name] = _capture(source, response, jar, scope)
            scope.learn(name, values[name])
        except StepError as error:
            misses.append(f'cannot capture "{name}": {error}')
    return values, misses


def _capture(source: str | Capture, response: Response, jar: Jar | None, scope: Scope) -> Any:
    if isinstance(source, str):
        if response.json is ABSENT:
            raise StepError(not_json(response))
        found = find(path := scope.text(source), response.json)
        lack = f"nothing in the body matches {source} ({what_is_there(path, response.json)})" if found is ABSENT else ""
    elif source.header:
        found, lack = response.headers.get(source.header.lower(), ABSENT), f"the response has no header {source.header}"
    elif source.cookie:
        cookies = (jar.values() if jar else {}) | dict(map(name_and_value, response.set_cookies))
        found, lack = cookies.get(source.cookie, ABSENT), f"no cookie {source.cookie} was set"
    elif source.regex:
        match = patterns.search(scope.text(source.regex), response.text)
        group = match and match[min(match.re.groups, 1) if source.group is None else source.group]
        found, lack = ABSENT if group is None else group, f"nothing in the body matches {source.regex}"
    elif source.received:
        items = [parsed_if_json(item) for item in response.messages or [event["data"] for event in response.events]]
        found, lack = find(scope.text(source.received), items), f"nothing received matches {source.received}"
    else:
        return response.status
    if found is ABSENT:
        raise StepError(lack)
    return found
