import pytest

from tests.support.stored import line, store


@pytest.fixture(autouse=True)
def stored(project):
    events = [{"data": '{"n":1}'}, {"data": "plain"}]
    steps = [line(1, body={"items": [{"id": 7}], "none": None}), line(1, "stream", events=events)]
    steps += [line(1, "each", body={"n": number}, loop=number) for number in (1, 2)]
    steps += [line(1, "skipped", "skipped"), line(1, "large") | {"response": {"status": 200, "bodySize": 9000}}]
    store(project, steps)


def show(project, step, path):
    return project.klaus("history", "show", "latest", "--step", step, "--path", path, "--text")


@pytest.mark.parametrize(
    "step, path, out",
    [
        ("read", "$.items[0]", '{"id":7}\n'),
        ("read", "items[*].id", "[7]\n"),
        ("read", "$.none", "null\n"),
        ("stream", "$[0].n", "1\n"),
        ("each", "$.n", "1\n2\n"),
    ],
)
def test_it_prints_what_the_path_finds(project, step, path, out):
    assert show(project, step, path).expect(0).out == out


@pytest.mark.parametrize(
    "step, path, words",
    [
        ("read", "$.itmes", "($ has items, none)"),
        ("read", "$.[", "invalid JSONPath"),
        ("skipped", "$", "has no response"),
        ("large", "$", "9,000 bytes"),
    ],
)
def test_finding_nothing_is_an_error_with_the_cause(project, step, path, words):
    result = show(project, step, path).expect(1)
    assert (result.out, words in result.err) == ("", True)
