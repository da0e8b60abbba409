"""How a URL is spelt on the wire, for the transports and for the curl commands that repeat them."""

import re
from urllib.parse import quote

# Given one stray `%`, urllib3 would encode every other `%` of the URL a second time.
_NEEDS_QUOTING = re.compile(r"[^A-Za-z0-9._~!$&'()*+,;=:@/?%-]+|%(?![0-9A-Fa-f]{2})")


def quote_target(path_and_query: str) -> str:
    """Percent-encodes what cannot stand in a URL, and leaves alone what is already encoded."""
    return _NEEDS_QUOTING.sub(lambda run: quote(run[0], safe="", errors="replace"), path_and_query)
