"""Reads the status and headers of a response.

http.client silently drops every header after an odd line, stops at 100 lines, takes 103 Early Hints for the final
response, and takes a cut in the headers for their end.
"""

import http.client
import re
from collections.abc import Callable
from typing import NamedTuple

from pytest_klaus.transport.base import HeaderLines

MAX_HEAD_BYTES = 2**20

_STATUS_LINE = re.compile(rb"\s*HTTP/(1\.\S*|0\.9)\s+([1-9][0-9][0-9])\s")


class HeadTooLarge(http.client.HTTPException):
    pass


class Head(NamedTuple):
    status: int
    lines: HeaderLines
    keeps_alive_by_default: bool


def read_head(readline: Callable[[int], bytes]) -> Head:
    """The head of the final response, past any interim ones."""
    while True:
        first = readline(MAX_HEAD_BYTES)
        if not first:
            raise http.client.RemoteDisconnected("")
        if not (start := _STATUS_LINE.match(first)):
            raise http.client.BadStatusLine("")
        status, lines = int(start[2]), _header_lines(readline, MAX_HEAD_BYTES - len(first))
        if status >= 200 or status == 101:
            return Head(status, lines, start[1] not in (b"1.0", b"0.9"))


def _header_lines(readline: Callable[[int], bytes], room: int) -> HeaderLines:
    """As lenient as a browser: any name is taken, and a line that has none is passed over."""
    fields: list[list[str]] = []
    while (data := readline(room)) not in (b"\r\n", b"\n"):
        room -= len(data)
        if not data.endswith(b"\n"):
            raise http.client.IncompleteRead(b"") if room else HeadTooLarge
        line = data.decode("latin-1").replace("\r", " ")
        if line[0] in " \t" and fields:
            fields[-1].append(line.strip(" \t\n"))
        else:
            name, colon, value = line.partition(":")
            if colon and (name := name.strip(" \t")):
                fields.append([name, value.strip(" \t\n")])
    return [(name, " ".join(filter(None, pieces))) for name, *pieces in fields]
