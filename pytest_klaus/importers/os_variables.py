"""Gives the OS variables their final names, once every credential has been found."""

import re
from collections import defaultdict
from typing import Any

from pytest_klaus.base.values import leaves
from pytest_klaus.importers.credentials import Occurrence
from pytest_klaus.importers.draft import Draft, DraftStep
from pytest_klaus.importers.names import unused, words
from pytest_klaus.importers.placeholders import expressions, map_texts, placeholder, rewritten

# A string is matched too, so that what it holds is skipped.
_OS_VARIABLE = re.compile(r"'[^']*'|(?<![\w.])env\.(\w+)")
_MAX_LABEL_WORDS = 5


def name_os_variables(draft: Draft, variable_places: list[str]) -> None:
    """A variable's value gets the plain name, such as API_PASSWORD. A literal of one request is named after it."""
    credentials = draft.credentials
    ranks = {place: rank for rank, place in enumerate(variable_places)}

    def rank(occurrence: Occurrence) -> int:
        return ranks.get(occurrence.place, len(variable_places))

    best = {variable: min(found, key=rank) for variable, found in credentials.occurrences.items()}
    places = {variable: place for variable, place in credentials.os_variables.items() if variable not in best}
    users = _steps_by_variable(draft)
    names = {}
    for variable in sorted(best, key=lambda variable: rank(best[variable])):
        name, place = best[variable]
        if len(users[variable]) == 1 and place not in ranks and not credentials.is_asked_for(variable):
            name = _with_label(name, credentials.masked(users[variable].pop().label))
        names[variable] = unused(name, places, "{}_{}")
        places[names[variable]] = place
    credentials.os_variables = places
    if any(old != new for old, new in names.items()):
        _rename(draft, names)


def _with_label(name: str, label: str) -> str:
    return "_".join([name, *[word.upper() for word in words(label) if word.isascii()][:_MAX_LABEL_WORDS]])


def _steps_by_variable(draft: Draft) -> dict[str, set[DraftStep]]:
    users: dict[str, set[DraftStep]] = defaultdict(set)
    for step in (step for flow in draft.flows for step in flow.request_steps):
        for text in (leaf for leaf in leaves([step.request, step.assertions]) if isinstance(leaf, str)):
            for variable in (name for code in expressions(text) for name in _OS_VARIABLE.findall(code)):
                users[variable].add(step)
    return users


def _rename(draft: Draft, names: dict[str, str]) -> None:
    def in_code(code: str) -> str:
        return placeholder(_OS_VARIABLE.sub(lambda use: f"env.{names[use[1]]}" if use[1] in names else use[0], code))

    def in_text(text: str) -> str:
        return rewritten(text, expression=in_code)

    def renamed(value: Any) -> Any:
        return map_texts(value, in_text, in_text)

    draft.http = renamed(draft.http)
    for environment in draft.environments:
        environment.values = renamed(environment.values)
    for flow in draft.flows:
        flow.variables = renamed(flow.variables)
        for step in flow.request_steps:
            step.request, step.assertions, step.captures = renamed([step.request, step.assertions, step.captures])
