"""The values of `format` that are checked.

jsonschema checks each format whose package is installed. Its package for IRIs, rfc3987-syntax, makes importing
jsonschema take seconds, so we do not depend on it, and check an IRI as the URI that RFC 3987 maps it to.
"""

import re
from functools import partial

from jsonschema import Draft202012Validator, FormatChecker
from rfc3986_validator import validate_rfc3986  # type: ignore[import-untyped]

_PLANES = "".join(f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14))
_INTERNATIONAL = f"[\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef{_PLANES}\U000e1000-\U000efffd]"
_PRIVATE_USE = "[\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd]"
_QUERY = r"\A([^?#]*)([^#]*)"
# rfc3986-validator overlooks a final newline, and leading zeros in the IPv4 part of an IPv6 address.
_OVERLOOKED = r"\n|\[[^v\]]*(?::0\d+\.|\.0\d)"


def _is_iri(rule: str, value: object) -> bool:
    if not isinstance(value, str):
        return True
    # Only the syntax is checked, so any percent-escape can stand in for the real one.
    uri = re.sub(_INTERNATIONAL, "%00", value)
    uri = re.sub(_QUERY, lambda parts: parts[1] + re.sub(_PRIVATE_USE, "%00", parts[2]), uri)
    return bool(validate_rfc3986(uri, rule)) and not re.search(_OVERLOOKED, uri)


def _is_email(letters: str, value: object) -> bool:
    """A Mailbox of RFC 5321. jsonschema only looks for an @."""
    atom, label = rf"[{letters}0-9!#$%&'*+/=?^_`{{|}}~-]++", rf"(?!-)[{letters}0-9-]++(?<!-)"
    mailbox = rf"""(?:{atom}(?:\.{atom})*+|"(?:[ !#-\[\]-~{letters}]|\\[ -~])*+")@(?:{label}(?:\.{label})*+|\[(.*)\])"""
    if not isinstance(value, str) or (found := re.fullmatch(mailbox, value)) is None:
        return not isinstance(value, str)
    address = found[1] and found[1].removeprefix("IPv6:")
    return address is None or FORMATS.conforms(address, "ipv4" if address == found[1] else "ipv6")


FORMATS = FormatChecker(formats=())
FORMATS.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)
FORMATS.checks("email")(partial(_is_email, "A-Za-z"))
FORMATS.checks("idn-email")(partial(_is_email, "A-Za-z\x80-\U0010ffff"))
FORMATS.checks("iri")(partial(_is_iri, "URI"))
FORMATS.checks("iri-reference")(partial(_is_iri, "URI_reference"))
