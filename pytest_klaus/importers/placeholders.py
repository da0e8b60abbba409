"""Placeholders in imported text, kept apart from the braces that the text itself holds.

Until a flow is written, a placeholder is a random prefix and its expression in hexadecimal. So it survives being
parsed as JSON or as a URL, no input can forge one, and a `{{env.X}}` in an imported file stays text.
"""

import re
import secrets
from collections.abc import Callable
from typing import Any

_OPENING = f"q{secrets.token_hex(8)}"
PLACEHOLDER = re.compile(f"{_OPENING}([0-9a-f]+)z")
_BRACES = re.compile(r"\{\{+|\{\Z")
# What a string cannot hold as it is. The backslash of \d stays, since that is no escape in an expression.
_ODD = re.compile(r"""['\x00-\x1f]|\\(?![^\\'"nrtux\x00-\x1f{}])|\{(?=\{|\Z)|\}(?=\})""")
_SIMPLE = re.compile(r"[\w.]+(?: \| \w+)*")


def placeholder(expression: str) -> str:
    return f"{_OPENING}{expression.encode('utf-8', 'replace').hex()}z"


def _expression(match: re.Match[str]) -> str:
    return bytes.fromhex(match[1]).decode()


def expressions(text: str) -> list[str]:
    return [_expression(match) for match in PLACEHOLDER.finditer(text)]


def sole_expression(text: str) -> str | None:
    """The expression of a text that is one placeholder and nothing else."""
    match = PLACEHOLDER.fullmatch(text)
    return _expression(match) if match else None


def literal_part(text: str) -> str:
    return PLACEHOLDER.sub("", text)


def rewritten(text: str, literal: Callable[[str], str] = str, expression: Callable[[str], str] = placeholder) -> str:
    """Applies `literal` to the text between placeholders, and `expression` to the expression of each."""
    pieces = PLACEHOLDER.split(text)
    return "".join(
        expression(bytes.fromhex(piece).decode()) if index % 2 else literal(piece) for index, piece in enumerate(pieces)
    )


def as_template(text: str) -> str:
    """The text for a flow file: placeholders become `{{...}}`, and literal braces are escaped."""
    ends_literally = text.endswith("{") and not text.endswith("{{")
    template = rewritten(
        text[:-1] if ends_literally else text,
        lambda literal: _BRACES.sub(lambda run: f"{{{{ '{run[0]}' }}}}", literal),
        lambda code: f"{{{{{code}}}}}" if _SIMPLE.fullmatch(code) else f"{{{{ {code} }}}}",
    )
    return template + "{" * ends_literally


def as_prose(text: str) -> str:
    """The text for a name or a comment, such as `/orders/{id}`."""
    return rewritten(text, expression=lambda code: f"{{{code.partition(' |')[0].removeprefix('env.')}}}")


def quoted(text: str) -> str:
    """`text` as a string literal for an expression."""
    escaped = _ODD.sub(lambda odd: "\\\\" if odd[0] == "\\" else f"\\x{ord(odd[0]):02x}", text)
    return f"'{escaped}'"


def unquoted(string: str) -> str:
    return re.sub(r"\\(?:\\|x(..))", lambda escape: chr(int(escape[1] or "5c", 16)), string[1:-1])


def map_texts(value: Any, change: Callable[[str], str], change_key: Callable[[str], str] = str) -> Any:
    if isinstance(value, dict):
        return {change_key(key): map_texts(member, change, change_key) for key, member in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change, change_key) for item in value]
    return change(value) if isinstance(value, str) else value
