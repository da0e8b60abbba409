"""Lists are compared item by item, wherever an item has gone, and one change is said once."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.base.values import json_equal
from pytest_klaus.compare.alignment import align
from pytest_klaus.compare.differences import differences
from pytest_klaus.compare.grouping import grouped
from pytest_klaus.compare.noise import noisy_paths, with_noise_marked
from pytest_klaus.compare.path_patterns import AssertedPaths
from pytest_klaus.model.records import StepRecord
from pytest_klaus.render.changes import change_text
from tests.support.stored import line


def record(body):
    return msgspec.convert(line(1, body={"l": body}), StepRecord)


def said(*bodies):
    """What differs between the last two, with the noise that all but the last teach."""
    *passes, last = map(record, bodies)
    found = differences(passes[-1], last)
    marked = with_noise_marked(found, noisy_paths(passes, found), AssertedPaths([]))
    return [change_text(change).removeprefix("response.body.") for change in grouped(marked) if not change.is_noise]


def items(*ids, **members):
    return [{"id": number} | members for number in ids]


@pytest.mark.parametrize(
    "make",
    [lambda n: {"id": n, "v": 1}, lambda n: {"n": n}, str, lambda n: [n % 3]],
    ids=["id", "object", "text", "repeats"],
)
def test_one_item_among_many(make):
    old = list(map(make, range(5000)))
    new = [*old[:100], make(-7.5 if "id" not in old[0] else -7), *old[100:]]
    assert [(d.path, d.kind) for d in differences(record(old), record(new))] == [("response.body.l[100]", "added")]
    assert [(d.path, d.kind) for d in differences(record(new), record(old))] == [("response.body.l[100]", "removed")]
    assert said(old, old[1:] + old[:1]) == ["l: reordered (5,000 items)"]


@pytest.mark.parametrize(
    "before, after, expected",
    [
        (items(1, 2, 3), items(3, 2, 1), ["l: reordered, [1,2,3] -> [3,2,1]"]),
        (items(1, 2, v=1), items(2, v=1) + items(1, v=2), ["l: reordered, [1,2] -> [2,1]", "l[1].v: 1 -> 2"]),
        (items(1, 2, 3), items(0, 1, 2), ['l[0]: added {"id":0}', 'l[2]: removed, was {"id":3}']),
        (
            items(1, 2, v=1),
            items(1, v=1) + items(9, v=2),
            ['l[1]: removed, was {"id":2,"v":1}', 'l[1]: added {"id":9,"v":2}'],
        ),
        (items(1, 2), items(0, "1", "2"), ['l[0]: added {"id":0}', "l[*].id: number to string (2 items)"]),
        ([3, 7, 1], [7, 2, 9], ["l[0]: 3 -> 7", "l[1]: 7 -> 2", "l[2]: 1 -> 9"]),
        ([1, 2, 3, 4], [2, 3, 4, 5], ["l[0]: removed, was 1", "l[3]: added 5"]),
        ([0, 0, 0, 0, 0], [1, 0, 0, 0, 1], ["l[*]: 0 -> 1 (2 items)"]),
        (
            [{"a": "x", "t": 1}],
            [{"a": "y", "t": 3}, {"a": "x", "t": 2}],
            ['l[0]: added {"a":"y","t":3}', "l[1].t: 1 -> 2"],
        ),
        (items(*range(10), due=1), items(*range(10)), ["l[*].due: removed (10 items)"]),
        ([0, 1, 2, 3], [10, 11, 12, 13], ["l[*]: changed (4 items), such as 0 -> 10"]),
        ([[], items(1, 2, v=1)], [[], items(1, 2)], ["l[1][*].v: removed (2 items)"]),
        ({"17": {"v": 1}, "18": {"v": 2}}, {"17": {}, "18": {}}, ["l.*.v: removed (2 items)"]),
    ],
)
def test_what_is_said(before, after, expected):
    assert said(before, after) == expected


def test_noise_follows_an_item_as_the_list_grows():
    def issues(newest, **first):
        return [
            {"id": n, "title": f"t{n}", "age": newest - n} | (first if n == 1 else {}) for n in range(newest, 0, -1)
        ]

    assert said(*map(issues, range(3, 9)), issues(8, title="renamed", age=99)) == ['l[7].title: "t1" -> "renamed"']


def test_an_item_that_each_run_makes_anew_is_noise():
    assert said(*(items(1, 2, v=0) + items(100 + run, v=run) for run in range(4))) == []


def test_an_order_that_always_changes_is_noise():
    assert said(items(1, 2, 3), items(2, 1, 3), items(3, 1, 2), items(1, 3, 2)) == []


VALUES = st.recursive(
    st.integers(0, 4) | st.booleans() | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "v"]), inner),
    max_leaves=4,
)
LISTS = st.lists(VALUES, max_size=7) | st.lists(
    st.fixed_dictionaries({"id": st.integers(0, 9), "v": VALUES}), max_size=5
)


@given(LISTS, LISTS)
@settings(max_examples=400)
def test_each_item_is_placed_once_and_no_change_is_lost(before, after):
    pairs = align(before, after).pairs
    for side, found in ((0, before), (1, after)):
        assert sorted(pair[side] for pair in pairs if pair[side] is not None) == list(range(len(found)))
    assert bool(said(before, after)) != json_equal(before, after)
