"""Filters and methods on text. The names of arguments are Jinja's, and Python's for the methods."""

import html
import re
from typing import Annotated, Any

from jinja2 import Environment, filters

from pytest_klaus.base.errors import StepError
from pytest_klaus.base.values import is_number, plain_text
from pytest_klaus.language import patterns
from pytest_klaus.language.expressions import limits
from pytest_klaus.language.expressions.arithmetic import Number
from pytest_klaus.language.expressions.functions import FunctionTable
from pytest_klaus.language.expressions.kinds import ExpressionError, Missing, kind

FILTERS = FunctionTable()
METHODS = FunctionTable()

_JINJA = Environment()
_CONVERSION = re.compile(r"%(?:\(\w*\))?[-+ #0]*(\*|\d*)(?:\.(\*|\d*))?")
# For the filters that take quadratic time on some texts.
_MAX_SHORT_TEXT = 100_000


def _short_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ExpressionError(f"text, not {kind(value)}")
    if len(value) > _MAX_SHORT_TEXT:
        raise ExpressionError(f"text within the limit of {_MAX_SHORT_TEXT:,} characters")
    return value


def _pattern(value: Any) -> str:
    try:
        patterns.compile_pattern(_short_text(value))
    except ExpressionError:
        raise
    except ValueError as error:
        # The library's reason may go on to quote the pattern, which may be made from a secret.
        reason = re.split(r"""['"]""", str(error).removeprefix("invalid regex: "))[0].strip()
        raise ExpressionError(f"a valid regex: {reason}") from None
    return str(value)


ShortText = Annotated[str, _short_text]


@FILTERS.add("string", "embeds")
def as_string(value: Any) -> str:
    if isinstance(value, bytes):
        raise ExpressionError("binary data is not text; give it to hmac, sha256 or base64")
    if isinstance(value, list | dict):
        limits.allow_copies(value)
    return plain_text(value)


@FILTERS.add("lower", "derives")
@METHODS.add("lower", "derives")
def _lower(value: str) -> str:
    return value.lower()


@FILTERS.add("upper", "derives")
@METHODS.add("upper", "derives")
def _upper(value: str) -> str:
    return value.upper()


@FILTERS.add("capitalize", "derives")
def _capitalize(value: str) -> str:
    return value.capitalize()


@FILTERS.add("title", "derives")
def _title(value: ShortText) -> str:
    return filters.do_title(value)


@FILTERS.add("trim", "derives")
@METHODS.add("strip", "derives")
def _trim(value: str, chars: str | None = None) -> str:
    return value.strip(chars and "".join(set(chars)))


@FILTERS.add("replace", "derives")
@METHODS.add("replace", "derives")
def _replace(value: str, old: str, new: str, count: int | None = None) -> str:
    times = value.count(old) if count is None or count < 0 else min(value.count(old), count)
    limits.allow(characters=len(value) + times * (len(new) - len(old)))
    return value.replace(old, new, times)


@FILTERS.add("center", "derives")
def _center(value: str, width: int = 80) -> str:
    limits.allow(characters=width)
    return value.center(max(width, 0))


@FILTERS.add("indent", "derives")
def _indent(value: ShortText, width: int = 4, first: bool = False, blank: bool = False) -> str:
    limits.allow(characters=len(value) + (len(value.splitlines()) + 1) * width)
    return filters.do_indent(value, max(width, 0), first, blank)


@FILTERS.add("truncate", "derives")
def _truncate(value: str, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 0) -> str:
    if length < len(end) or leeway < 0:
        raise ExpressionError('"truncate" needs a length that has room for its end, and no negative leeway')
    return filters.do_truncate(_JINJA, value, length, killwords, end, leeway)


@FILTERS.add("wordwrap", "derives")
def _wordwrap(
    value: ShortText,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str = "\n",
    break_on_hyphens: bool = True,
) -> str:
    if width < 1:
        raise ExpressionError('"wordwrap" needs a width of 1 or more')
    wrapped = filters.do_wordwrap(_JINJA, value, width, break_long_words, "\n", break_on_hyphens)
    return str(_replace(wrapped, "\n", wrapstring))


@FILTERS.add("wordcount")
def _wordcount(value: str) -> int:
    return filters.do_wordcount(value)


@FILTERS.add("striptags", "derives")
def _striptags(value: ShortText) -> str:
    return filters.do_striptags(value)


@FILTERS.add("escape e forceescape", "derives")
def _escape(value: str) -> str:
    return html.escape(value)


@FILTERS.add("filesizeformat", "derives")
def _filesizeformat(value: Number, binary: bool = False) -> str:
    return filters.do_filesizeformat(value, binary)


@FILTERS.add("format", "derives")
def _format(value: ShortText, *values: Any, **named: Any) -> str:
    if values and named:
        raise ExpressionError('"format" takes its values by position or by name, not both')

    def plain(item: Any) -> Any:
        return item if is_number(item) else as_string(item)

    given = {name: plain(item) for name, item in named.items()} or tuple(map(plain, values))
    conversions = _CONVERSION.findall(value)
    widths = [width for conversion in conversions for width in conversion if width]
    if "*" in widths:
        raise ExpressionError('"format" needs each width written out, not as *')
    sizes = [len(str(item)) for item in (given.values() if isinstance(given, dict) else given)]
    filled = max(sizes) * len(conversions) if named else sum(sizes)
    limits.allow(characters=len(value) + filled + sum(int(width[:12]) for width in widths))
    try:
        return str(value % given)
    except (TypeError, ValueError, KeyError, OverflowError):
        hint = '; %d and %f need numbers, so add "| number" to text'
        raise ExpressionError(f"the values do not fit the format in count, name or type{hint}") from None


@FILTERS.add("match", "derives")
def _match(value: str, regex: Annotated[str, _pattern]) -> str | Missing:
    """The first group, or the whole match of a regex without one."""
    try:
        found = patterns.search(regex, value)
    except StepError:
        raise ExpressionError(f"the regex ran longer than the limit of {patterns.TIMEOUT_SECONDS} s") from None
    text = found and found[min(found.re.groups, 1)]
    return text if isinstance(text, str) else Missing('"match" found nothing; add "| default(...)" if that may be')


@METHODS.add("split", "derives")
def _split(value: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    if sep == "":
        raise ExpressionError('"split" needs a separator that is not empty; "| list" gives the characters')
    return value.split(sep, maxsplit if 0 <= maxsplit < limits.MAX_ITEMS else limits.MAX_ITEMS)


@METHODS.add("startswith")
def _startswith(value: str, prefix: str) -> bool:
    return value.startswith(prefix)


@METHODS.add("endswith")
def _endswith(value: str, suffix: str) -> bool:
    return value.endswith(suffix)
