import msgspec
import pytest

from pytest_klaus.cli.ignored_paths import Ignored
from pytest_klaus.compare.differences import differences
from pytest_klaus.model.records import StepRecord
from tests.support.stored import line, store


def body(n):
    return {"items": [{"id": 1, "n": n}, {"id": 2, "n": n}], "a b": n, "items2": n}


def left(path, before, after):
    records = [msgspec.convert(one, StepRecord) for one in (before, after)]
    return [change.path for change in Ignored([path], []).without(differences(*records), *records)]


@pytest.mark.parametrize(
    ("path", "ignored"),
    [
        ("$..n", ["items[0].n", "items[1].n"]),
        ("$.items[*].n", ["items[0].n", "items[1].n"]),
        ("items", ["items[0].n", "items[1].n"]),
        ("$.items.0.n", ["items[0].n"]),
        ("$['items'][0]['n']", ["items[0].n"]),
        ("$.items[-1]", ["items[1].n"]),
        ("$.items[?@.id == 2].n", ["items[1].n"]),
        ("response.body.items[0].n", ["items[0].n"]),
        ("body.items2", ["items2"]),
        ('response.body["a b"]', ['["a b"]']),
    ],
)
def test_it_takes_any_jsonpath_and_a_path_as_diff_prints_it(path, ignored):
    kept = [
        found.removeprefix("response.body").lstrip(".")
        for found in left(path, line(1, body=body(1)), line(2, body=body(2)))
    ]
    assert kept == [one for one in ["items[0].n", "items[1].n", '["a b"]', "items2"] if one not in ignored]


@pytest.mark.parametrize("path", ["$..at", "$[*].at", "$[0].data.at", "events[*].data.at"])
def test_it_reaches_into_events(path):
    assert left(path, *(line(n, events=[{"data": f'{{"at":{n},"n":{n}}}'}]) for n in (1, 2))) == ["events[0].data.n"]


def test_what_is_gone_is_ignored_too():
    assert left("$.items[*].n", line(1, body=body(1)), line(2, body=body(1) | {"items": [{"id": 1}, {"id": 2}]})) == []


def test_a_bad_path_is_refused_and_one_that_matches_nothing_is_named(project):
    store(project, [line(1, body=body(1)), line(2, body=body(2))])
    assert "--ignore-path $.a[: invalid JSONPath" in project.klaus("diff", "--ignore-path=$.a[").expect(1).err
    err = project.klaus("diff", "--ignore-path=$.itmes", "--ignore-path=$.items").expect(4).err
    assert "$.itmes matches nothing" in err and "$.items" not in err
