"""A suggestion mends a slip of the hand, and never turns a check round."""

import pytest

from pytest_klaus.base.spelling import nearest
from pytest_klaus.flow.editor_schema import editor_schema
from pytest_klaus.language.filters import FILTERS
from tests.support.project import get

SCHEMAS = [editor_schema(target) for target in ("flow", "config")]
KEY_SETS = [list(part["properties"]) for schema in SCHEMAS for part in (schema, *schema["$defs"].values())]
KEY_SETS.append(list(FILTERS))


@pytest.mark.parametrize(
    ("typed", "opposite"),
    [
        *((typed, "equals") for typed in ("notEquals", "not_equal", "nequals", "unequal", "notEqals", "!equals")),
        *(("equalsNot", "equals"), ("doesNotEqual", "equals"), ("notContains", "contains"), ("noneOf", "oneOf")),
        *(("doesNotExist", "exists"), ("notExists", "exists"), ("excludes", "includes"), ("gte", "lte")),
        *(("lteq", "gte"), ("minMs", "maxMs"), ("minEvents", "maxEvents"), ("mix", "min"), ("mix", "max")),
        *(("secure", "insecure"), ("noCookies", "cookies"), ("stopOnError", "continueOnError")),
        *(("urldecode", "urlencode"), ("unbase64", "base64"), ("disallowedHosts", "allowedHosts")),
        *(("blockedHosts", "allowedHosts"), ("$unprotected", "$protected"), ("maxRequestBytes", "maxResponseBytes")),
    ],
)
def test_an_opposite_is_not_suggested(typed, opposite):
    assert f'"{opposite}"' not in nearest(typed, {opposite, "min", "max"})


def test_no_key_is_suggested_for_its_negation():
    for keys in KEY_SETS:
        for key in keys:
            for prefix in ("not", "no", "non", "un", "doesNot", "isNot", "never", "not_"):
                assert f'"{key}"' not in nearest(prefix + key[0].upper() + key[1:], keys)


def test_a_lost_doubled_or_swapped_letter_is_still_mended():
    missed = []
    for keys in KEY_SETS:
        for key in (key for key in keys if len(key) > 3):
            for i in range(len(key) - 1):
                slips = {key[:i] + key[i + 1 :], key[: i + 1] + key[i:], key[:i] + key[i + 1] + key[i] + key[i + 2 :]}
                missed += [slip for slip in slips - {*keys} if nearest(slip, [key]) != f'did you mean "{key}"?']
    # This one is as near to noneOf.
    assert set(missed) == {"noeOf"}


def test_a_negated_matcher_is_pointed_to_not(flows):
    flows.flow("a", get("/", check={"body": [{"path": "$", "notEquals": 1}]}))
    assert "write not: {equals: ...}" in flows.problems() and "did you mean" not in flows.problems()


@pytest.mark.parametrize("keyword", ["noneOf", "mixItems"])
def test_a_schema_keyword_is_refused_without_its_opposite(flows, keyword):
    flows.flow("a", get("/", check={"bodySchema": {"type": "array", keyword: 1}}))
    assert f'unknown keyword "{keyword}"; JSON Schema would ignore it' in flows.problems()
