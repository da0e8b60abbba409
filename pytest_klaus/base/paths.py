"""Paths into JSON as we print and store them, such as `response.body.items[0]["odd key"]`.

A JSONPath can be split too. Only language/paths/ evaluates one.
"""

import re
from collections.abc import Iterable
from functools import lru_cache, reduce

from pytest_klaus.base import lazy
from pytest_klaus.base.values import as_text, compact, parse_json

BODY = "response.body"
ITEMS = {"event": "events[*].data", "message": "response.body[*]"}
# `..name` in a JSONPath is split into this and `.name`.
DESCENT = "."

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STEP = lazy.pattern(rf"""\.(?=\.)|\.?\[(?:{_QUOTED}|\[[^\]]*+\]|[^\]])*+\]|\.[^\s.\[\]():=!<>,|&'"~+/%]++""")


def member_path(parent: str, key: str | int) -> str:
    """`parent` extended by a key or an index."""
    if isinstance(key, int):
        return f"{parent}[{key}]"
    return f"{parent}.{key}" if key.replace("-", "_").isidentifier() else f"{parent}[{compact(key)}]"


def path_to(root: str, keys: Iterable[str | int]) -> str:
    return reduce(member_path, keys, root)


def below(root: str, json_path: str) -> str:
    """A JSONPath with `root` in place of its `$`, which may have been left out."""
    return root + (json_path[1:] if json_path.startswith("$") else f".{json_path}")


def steps_of(path: str) -> list[str]:
    """Each step as it is written, the first with a dot before it. Any text after the path is left out."""
    text, steps, at = f".{path}", [], 0
    while step := _STEP.match(text, at):
        steps.append(step[0])
        at = step.end()
    return steps


def joined(steps: Iterable[str]) -> str:
    return "".join(steps).removeprefix(".")


@lru_cache(maxsize=1024)
def key_of(step: str) -> str | int | None:
    """The name or index that a step selects. None if it may select several."""
    if not step.endswith("]"):
        return None if step in (DESCENT, ".*") else step[1:]
    inside = step.removeprefix(".")[1:-1].strip()
    if re.fullmatch(_QUOTED, inside):
        return as_text(parse_json(inside) or inside[1:-1]) if inside[0] == '"' else inside[1:-1]
    return int(inside) if inside.isdecimal() and len(inside) < 20 else None
