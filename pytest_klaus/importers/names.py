"""Makes file names, variable names, JSONPaths and titles of the names in an imported file."""

import re
import unicodedata
from collections.abc import Container
from itertools import count

import regex

from pytest_klaus.base.values import compact
from pytest_klaus.importers.placeholders import as_prose
from pytest_klaus.language.template import GENERATED

_WORD = regex.compile(r"\p{Lu}+(?!\p{Ll})[\p{M}\p{Nd}]*|\p{Lu}?[\p{Ll}\p{Lo}\p{Lm}\p{M}\p{Nd}]+")
_TAKEN_IN_EXPRESSIONS = {
    *GENERATED, "env", "response", "null", "none", "None", "true", "True", "false", "False", "and", "or", "not", "in",
    "is", "if", "else", "self",
}  # fmt: skip
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
_MAX_STEM_BYTES = 100
_MAX_TITLE = 120


def words(text: str) -> list[str]:
    """The words of a name, in lower case: `X-ApiKey` gives x, api and key."""
    return [word.lower() for word in _WORD.findall(unicodedata.normalize("NFC", text))]


def file_stem(text: str, default: str) -> str:
    """Only letters, digits and hyphens, so that the name cannot leave its folder and is valid on every OS."""
    text = as_prose(text).lower() if " " in text else as_prose(text)
    stem = "-".join(words(text)).encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("-") or default
    return f"{stem}-{default}" if _WINDOWS_DEVICE.fullmatch(stem) else stem


def camel_case(*parts: str) -> str:
    first, *rest = words(" ".join(parts)) or ["value"]
    return variable_name(first + "".join(map(str.capitalize, rest)))


def variable_name(text: str) -> str:
    """`text` as a name that expressions can use, changed as little as possible."""
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in text[:80]).strip("_") or "value"
    name = name if name.isidentifier() else f"v{name}"
    return f"{name}_" if name in _TAKEN_IN_EXPRESSIONS else name


def json_path(keys: tuple[str | int, ...]) -> str:
    return "$" + "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() and key.isascii() else f"[{compact(key)}]"
        for key in keys
    )


def title(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in as_prose(text)).split())
    return line if len(line) <= _MAX_TITLE else f"{line[:_MAX_TITLE]}..."


def unused(name: str, taken: Container[str], numbered: str = "{}{}") -> str:
    candidates = (numbered.format(name, number) if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))
