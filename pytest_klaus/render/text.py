"""Text from users and servers, made safe to show, and the small formats that all output shares."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pytest_klaus.base import lazy
from pytest_klaus.base.values import ABSENT, compact, counted, dump_json, indented
from pytest_klaus.model.records import STATUSES, Git

# Controls, line and paragraph separators, bidirectional overrides, surrogates, and what XML forbids.
_UNSHOWABLE = lazy.pattern("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub Actions, Azure Pipelines and TeamCity obey ##[...], ##vso[...] and ##teamcity[...] anywhere in a line of a log.
CI_COMMAND = lazy.pattern(r"(##(?:vso|teamcity)?)\[", re.IGNORECASE)
# GitHub Actions also obeys ::name::, but only at the start of a line.
_CI_COMMAND_LINE = lazy.pattern(r"\A(\s*):(?=:[a-z].*::)", re.IGNORECASE)


def printable(text: str) -> str:
    """Escapes line breaks, and whatever could control a terminal or a CI system, or break an XML file."""
    text = _UNSHOWABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    if "##" in text:
        text = CI_COMMAND.sub(r"\1\\x5b", text)
    return _CI_COMMAND_LINE.sub(r"\1\\x3a", text) if "::" in text else text


def inert_json(value: Any) -> bytes:
    """JSON that is safe to print. Plain JSON does not escape DEL, C1 controls, bidi overrides or CI commands."""
    data = dump_json(value)
    if data.isascii() and b"\x7f" not in data and b"##" not in data:
        return data
    text = _UNSHOWABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", data.decode())
    return CI_COMMAND.sub(r"\1\\u005b", text).encode()


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def printable_as_sent(text: str) -> str:
    """For a page, where tabs and line breaks are harmless."""
    return "\t".join(map(printable_lines, text.replace("\r\n", "\n").split("\t")))


def clipped(text: str, limit: int) -> str:
    """`printable`, cut to about `limit`. Mask the text first: masking does not recognise half a secret."""
    return printable(text) if len(text) <= limit else f"{printable(text[:limit])}... ({len(text):,} characters)"


def listed(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (", ..." if names[limit:] else "")


def shown_value(value: Any, limit: int = 120) -> str:
    return "nothing" if value is ABSENT else clipped(compact(value), limit)


def json_lines(value: Any, *, max_lines: int, width: int) -> list[str]:
    """Indented if that fits in `max_lines`, else compact and clipped to what they would hold."""
    text = compact(value)
    if min(width, 110) < len(text) <= max_lines * width:
        lines = indented(value).split("\n")
        if len(lines) <= max_lines:
            return [printable(line) for line in lines]
    return [clipped(text, max_lines * width // 2)]


def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:.1f} s"
    return f"{milliseconds:.0f} ms" if milliseconds >= 10 or not milliseconds else f"{milliseconds:.1f} ms"


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def short_id(run_id: str) -> str:
    return printable(run_id[:8])


def short_commit(git: Git | None) -> str:
    return printable(git.commit[:7]) + ("+dirty" if git.dirty else "") if git and git.commit else ""


def counts_text(counts: Mapping[Any, int]) -> str:
    parts = (counted(counts[s], "error") if s == "error" else f"{counts[s]:,} {s}" for s in STATUSES if counts.get(s))
    return ", ".join(parts)
