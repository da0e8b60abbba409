"""Filters that convert: numbers, JSON, encodings, digests and times."""

import base64
import decimal
import hashlib
import hmac
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pytest_klaus.base.values import ABSENT, as_number, compact, indented, parse_json
from pytest_klaus.language import filters
from pytest_klaus.language.expressions import limits
from pytest_klaus.language.expressions.arithmetic import Number, calculate, rounded
from pytest_klaus.language.expressions.functions import FunctionTable, Secrecy
from pytest_klaus.language.expressions.kinds import ExpressionError, kind
from pytest_klaus.language.expressions.text_filters import as_string

FILTERS = FunctionTable()

_Algorithm = Literal["md5", "sha1", "sha256", "sha384", "sha512"]
_Encoding = Literal["hex", "base64", "base64url"]
_NO_DEFAULT: Any = object()
_ROUNDINGS = {"common": decimal.ROUND_HALF_UP, "ceil": decimal.ROUND_CEILING, "floor": decimal.ROUND_FLOOR}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:([Tt ])\d\d:\d\d(?::\d\d(?:\.(\d+))?)?([Zz]|[-+]\d\d(?::?\d\d)?)?)?")
# The strftime directives that mean the same on every system.
_DIRECTIVES = "aAbBdfGHIjmMpSuUVwWyYzZ%"


def _add_plain(key: str, names: str, secrecy: Secrecy) -> None:
    apply = filters.FILTERS[key].apply

    @FILTERS.add(names, secrecy)
    def plain(value: Any) -> Any:
        if secrecy == "derives" and isinstance(value, list | dict):
            limits.allow_copies(value)
        return apply(value)


_add_plain("typed", "typed safe", "picks")
_add_plain("urlencode", "urlencode", "derives")
_add_plain("base64", "base64", "derives")


@FILTERS.add("number float", "derives")
def _number(value: Any, default: Any = _NO_DEFAULT) -> Any:
    with suppress(ValueError):
        return filters.FILTERS["number"].apply(value)
    if default is _NO_DEFAULT:
        raise ExpressionError(f"it needs a number, but has {kind(value)} that does not spell one")
    return default


@FILTERS.add("int", "derives")
def _int(value: Any, default: Any = _NO_DEFAULT, base: int = 10) -> Any:
    if base != 10 and isinstance(value, str):
        try:
            value = int(value, base)
        except (ValueError, OverflowError):
            return _number("", default)
        if value.bit_length() > 4 * limits.MAX_DIGITS:
            raise limits.too_many_digits()
    return _number(value, default) if (number := as_number(value)) is None else rounded(number, 0, decimal.ROUND_DOWN)


@FILTERS.add("abs", "counts")
def _abs(value: Number) -> Number:
    return calculate("-", 0, value) if value < 0 else value


@FILTERS.add("round", "counts")
def _round(value: Number, precision: int = 0, method: Literal["common", "ceil", "floor"] = "common") -> Number:
    return rounded(value, precision, _ROUNDINGS[method])


@FILTERS.add("json tojson", "embeds")
def _json(value: Any, indent: int | None = None) -> str:
    if isinstance(value, bytes):
        as_string(value)
    limits.allow_copies(value)
    if indent is None:
        return compact(value)
    text = indented(value)
    margins = re.compile(r"(?<=\n) +")
    limits.allow(characters=len(text) + sum(map(len, margins.findall(text))) * indent // 2)
    return margins.sub(lambda margin: " " * (len(margin[0]) // 2 * max(indent, 0)), text)


@FILTERS.add("fromjson", "counts")
def _fromjson(value: str) -> Any:
    if (parsed := parse_json(value)) is ABSENT:
        raise ExpressionError('"fromjson" needs text that is JSON')
    return parsed


@FILTERS.add("urldecode", "derives")
def _urldecode(value: str) -> str:
    return unquote(value.replace("+", " "))


@FILTERS.add("unbase64", "derives")
def _unbase64(value: str) -> str | bytes:
    """Accepts both alphabets, padded or not. Data that is not UTF-8 stays bytes, for use as an `hmac` key."""
    bare = "".join(value.split()).rstrip("=")
    try:
        data = base64.b64decode(bare + "=" * (-len(bare) % 4), b"-_", validate=True)
    except ValueError:
        raise ExpressionError('"unbase64" needs text that is base64') from None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


@FILTERS.add("jwt")
def _jwt(value: str) -> Any:
    pieces = value.split(".", 3)
    try:
        claims = _fromjson(text) if len(pieces) == 3 and isinstance(text := _unbase64(pieces[1]), str) else None
    except ExpressionError:
        claims = None
    if not isinstance(claims, dict):
        raise ExpressionError('"jwt" needs a token of three parts, with a JSON object as its second')
    return claims


@FILTERS.add("sha256", "derives")
def _sha256(value: bytes, encoding: _Encoding = "hex") -> str:
    return _encoded(hashlib.sha256(value).digest(), encoding)


@FILTERS.add("hmac", "derives")
def _hmac(value: bytes, key: bytes, algorithm: _Algorithm = "sha256", encoding: _Encoding = "hex") -> str:
    return _encoded(hmac.digest(key, value, algorithm), encoding)


def _encoded(digest: bytes, encoding: _Encoding) -> str:
    """base64url has no padding, as in JWT and PKCE."""
    if encoding == "base64url":
        return base64.urlsafe_b64encode(digest).decode().rstrip("=")
    return base64.b64encode(digest).decode() if encoding == "base64" else digest.hex()


def _time(value: Any) -> str:
    try:
        if isinstance(value, str) and _ISO_TIME.fullmatch(value) and _moment(value):
            return value
    except ValueError:
        pass
    found = "other text" if isinstance(value, str) else kind(value)
    raise ExpressionError(f"an ISO date or time, such as 2030-01-31T12:00:00Z, not {found}")


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text.upper())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _time_format(value: Any) -> str:
    if not (isinstance(value, str) and set(re.findall("%(.?)", value, re.DOTALL)) <= set(_DIRECTIVES)):
        raise ExpressionError(f"text in which each % is one of {' '.join(f'%{letter}' for letter in _DIRECTIVES)}")
    return value


Time = Annotated[str, _time]


@FILTERS.add("shift", "derives")
def _shift(value: Time, *, days: Number = 0, hours: Number = 0, minutes: Number = 0, seconds: Number = 0) -> str:
    """Keeps the format of `value`. A time or a fraction of a second is added only if the result has one."""
    try:
        moment = _moment(value) + timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    except OverflowError:
        raise ExpressionError('"shift" would leave the years 1 to 9999') from None
    separator, fraction, zone = next(_ISO_TIME.finditer(value)).groups("")
    if not separator and moment.time() == datetime.min.time():
        return moment.date().isoformat()
    fraction = (f"{moment.microsecond:06}" + fraction[6:]).rstrip("0").ljust(len(fraction), "0")
    whole = moment.replace(tzinfo=None).isoformat(separator or "T", "seconds")
    return f"{whole}{'.' if fraction else ''}{fraction}{zone if separator else 'Z'}"


@FILTERS.add("date", "derives")
def _date(value: Time, format: Annotated[str, _time_format]) -> str:
    moment = _moment(value)
    limits.allow(items=format.count("%"))
    return re.sub("%.", lambda directive: moment.strftime(directive[0]), format)


@FILTERS.add("epoch", "counts")
def _epoch(value: Time) -> int:
    return (_moment(value) - datetime.fromtimestamp(0, UTC)) // timedelta(seconds=1)
