"""Masking is never taken for a change in the API, and hides no change that it need not."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.compare.differences import differences
from pytest_klaus.compare.noise import noisy_paths
from pytest_klaus.masking.replacing import mask_record
from pytest_klaus.masking.secrets import Secrets
from pytest_klaus.model.records import StepRecord
from tests.support.project import get
from tests.support.stored import line, store
from tests.support.ui import running_ui


def record(run=1, **fields):
    return msgspec.convert(line(run, **fields), StepRecord)


def kinds(before, after):
    return {found.path.removeprefix("response."): found.kind for found in differences(before, after)}


def masked(stored, *values):
    secrets = Secrets()
    for value in values:
        secrets.add(value)
    return mask_record(stored, secrets)


@pytest.mark.parametrize(
    "before, after, expected",
    [
        (5512349, "55***9", {}),
        (1234.5, "***.5", {}),
        (5512350, "55***9", {"body": "changed"}),
        ("latest product", "la*** product", {}),
        ("latest ***uct", "la*** product", {"body": "changed"}),
        ({"latest": 1}, {"la***": 1}, {}),
        ({"latest": 1}, {"la***": 2}, {'body["la***"]': "changed"}),
        ({"***": 1, "*** (2)": 2}, {"a": 0, "***": 1, "*** (3)": 2}, {"body.a": "added"}),
        ({"oldest": 1}, {"la***": 1}, {"body.oldest": "removed", 'body["la***"]': "added"}),
        ("Hello ***", "Hello ***, you are banned", {"body": "changed"}),
        ("a *** b *** c", "a *** x *** c", {"body": "changed"}),
        ("Hello ***, you are banned", "Hello ***", {"body": "changed"}),
        ("***", "mallory", {"body": "changed"}),
        ("Hello ***", "Hello mallory", {"body": "changed"}),
        ({"***": 1}, {"mallory": 1}, {'body["***"]': "removed", "body.mallory": "added"}),
        ("************1234", "4111111111111234", {"body": "changed"}),
        ("***", "", {"body": "changed"}),
        ("user-***", 5, {"body": "type"}),
        ("***", [1], {"body": "type"}),
        ({"a": "***"}, {"a": None}, {"body.a": "type"}),
        ([{"a": 1}], [{"a": True}], {"body[0].a": "type"}),
    ],
    ids=str,
)
def test_values_that_are_masked_on_one_side_or_both(before, after, expected):
    older, newer = record(body=before), record(2, body=after)
    assert kinds(older, newer) == expected
    opposite = {"added": "removed", "removed": "added"}
    assert sorted(kinds(newer, older).values()) == sorted(opposite.get(kind, kind) for kind in expected.values())


@pytest.mark.parametrize(
    "before, after, expected",
    [
        ('{"id":5512349,"n":1}', '{"id":55***9,"n":1}', {}),
        ('{"id":55***9,"n":1}', '{"id":55***9,"n":2}', {"events[0].data.n": "changed"}),
        ('{"id":55***9}', '{"id":"55***9"}', {"events[0].data.id": "type"}),
        ('{"on":true}', '{"on":***}', {}),
        ('{"a":"x","b":1}', '{"a":"***:1}', {}),
    ],
)
def test_json_in_an_event_that_masking_has_broken(before, after, expected):
    assert kinds(record(events=[{"data": before}]), record(events=[{"data": after}])) == expected


WORDS = st.lists(st.sampled_from(["test", "prod", "1234", "la", "9", " "]), max_size=4).map("".join)
NUMBERS = st.sampled_from([1234, 5512349, -1234.5, 7, 98765, 12349876])
DOCUMENTS = st.recursive(
    WORDS | NUMBERS | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["latest", "product", "n"]), inner),
    max_leaves=8,
)
SOME_SECRETS = st.sets(st.sampled_from(["test", "prod", "1234", "9876"]))


@given(DOCUMENTS, SOME_SECRETS, SOME_SECRETS)
@settings(max_examples=400)
def test_a_response_equals_itself_with_more_of_it_masked(body, left, right):
    stored = record(body=[body], headers={"x-latest": "prod"}, events=[{"data": json.dumps([body])}])
    assert kinds(masked(stored, *left), masked(stored, *left, *right)) == {}


def test_a_mask_is_no_wildcard_in_diff_or_since_the_last_pass(project):
    project.flow("a", get("/document?{{env.WHO}}", "read", "{{wanted}}"))

    def run(wanted, **document):
        project.api.documents["/document"] = lambda _: document
        return project.pytest(f"--klaus-var=wanted={wanted}", env={"WHO": "alice"}).out

    run(200, user="alice", owner="bob", card="************1234", pin="***", number="4111111111111234", token="one-1")
    out = run(201, user="mallory", owner="alice", card="4111111111111234", pin="4321", number="***1234", token="two-2")
    assert [text.strip() for text in out.partition("since it last passed")[2].splitlines() if "response." in text] == [
        'response.body.user: "***" -> "mallory"',
        'response.body.owner: changed to "***"',
        'response.body.card: "************1234" -> "4111111111111234"',
        'response.body.pin: "***" -> "***" (stars to a masked value)',
        'response.body.number: changed to "***1234"',
    ]
    (step,) = project.klaus("diff").expect(4).json["steps"]
    assert {"user", "card", "pin", "number"} <= {found["path"].rpartition(".")[2] for found in step["differences"]}


def test_noise_is_learnt_through_masking():
    passes = [record(body={key: {"id": n}}) for key, n in (("latest", 7), ("la***", "55***9"), ("latest", 8))]
    found = differences(passes[-1], record(body={"la***": {"id": "***0"}}))
    assert noisy_paths(passes, found) == {'response.body["la***"].id'}


def test_only_a_real_change_of_type_shows_in_a_failure_in_diff_and_in_the_ui(project):
    project.flow("a", get("/document?{{env.PIN}}&{{env.STAGE}}", "read", "{{wanted}}"))

    def run(document, wanted, **secrets):
        project.api.documents["/document"] = lambda _: document
        return project.pytest(f"--klaus-var=wanted={wanted}", env=secrets).out

    run({"id": 5512349, "latest": 1, "order": 7770001, "pin": 4321, "code": 8}, 200, PIN="4321", STAGE="none")
    changed = {"id": 5512349, "latest": 1, "order": "7712340", "pin": "1234", "code": 8}
    failure = run(changed, 201, PIN="1234", STAGE="test").partition("since it last passed")[2]
    assert [text.strip() for text in failure.splitlines() if "response." in text] == [
        'response.body.order: changed to "77***0" (number to string)',
        'response.body.pin: "***" -> "***" (number to string)',
    ]
    (step,) = project.klaus("diff").expect(4).json["steps"]
    assert [found["path"] for found in step["differences"]] == ["status", "response.body.order", "response.body.pin"]
    with running_ui(project) as ui:
        for page in (ui.get("/compare").text, ui.get("/runs/latest").text):
            assert "response.body.pin" in page and "response.body.id" not in page and "body.latest" not in page


def test_a_failure_shows_no_earlier_value_of_what_is_secret_now(project):
    project.api.documents["/document"] = lambda _: {"token": "new-token", "note": "new-token at 2", "n": 2}
    project.flow("orders", get("/document", "read", 201, capture={"token": "$.token"}), secrets=["token"])
    store(project, [line(1, body={"token": "old-token", "note": "old-token at 1", "gone": {"a": "new-token"}, "n": 1})])
    out = project.pytest().expect(1).out
    assert 'response.body.note: "*** at 1" -> "*** at 2"' in out and 'removed, was {"a":"***"}' in out
    assert "-token" not in out


def test_noise_is_learnt_from_the_latest_of_large_passes(project):
    def body(run, total):
        return {"filler": "x" * 2**21, "at": run + 0.5, "total": total}

    project.api.documents["/document"] = lambda _: body(99, 13)
    project.flow("orders", get("/document", "read", 201))
    store(project, [line(run, body=body(run, 12)) for run in range(1, 11)])
    out = project.pytest().expect(1).out
    assert "response.body.total: 12 -> 13" in out and "body.at" not in out
