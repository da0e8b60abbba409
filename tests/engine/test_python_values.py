from collections import ChainMap, namedtuple
from dataclasses import dataclass, field
from decimal import Decimal
from ipaddress import ip_network
from pathlib import PurePosixPath
from types import MappingProxyType
from unittest.mock import MagicMock

import msgspec
import pytest
from pydantic import BaseModel

from pytest_klaus.base.errors import StepError
from pytest_klaus.engine.variables.python_values import as_json, result_as_json


class Model(BaseModel):
    id: int = 7


@dataclass
class Unsaved:
    name: str = "ada"
    id: int = field(init=False, repr=False)


class Holder(msgspec.Struct):
    held: object


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([Model()], [{"id": 7}]),
        (Unsaved(), {"name": "ada"}),
        (namedtuple("Jwks", "keys issuer")(["k"], "me"), [["k"], "me"]),
        (Holder(MappingProxyType({"a": 1})), {"held": {"a": 1}}),
        (Holder(ChainMap({1: PurePosixPath("a/b")})), {"held": {"1": "a/b"}}),
    ],
)
def test_a_variable_and_a_result_become_the_same_json(value, expected):
    assert as_json("name", value) == result_as_json(value) == expected


def test_a_variable_may_be_its_text_and_is_never_used_up():
    assert as_json("name", [ip_network("10.0.0.0/30"), Decimal("1.50"), {1, 2, 10}]) == [
        "10.0.0.0/30",
        "1.50",
        [1, 2, 10],
    ]
    with pytest.raises(StepError, match="has no form as text"):
        as_json("name", numbers := iter([1]))
    assert result_as_json(numbers) == [1]


def test_a_mock_is_no_result():
    with pytest.raises(ValueError, match="nested deeper"):
        result_as_json(MagicMock())
