from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pytest_klaus.transport.sse import parse_events
from tests.support.project import get

WIRE = (
    "\ufeffdata: first\r\n\r\n: a comment\nevent: token\nid: 7\ndata:  two spaces\ndata\ndata:日本\u2028\n\n"
    "retry: soon\nevent: lost\n\ndata: no id\r\rdata: unfinished"
).encode()
EVENTS = [{"data": "first"}, {"event": "token", "id": "7", "data": " two spaces\n\n日本\u2028"}, {"data": "no id"}]


def cut(data, offsets):
    return [data[start:end] for start, end in pairwise([0, *sorted(offsets), len(data)])]


@given(st.lists(st.integers(0, len(WIRE)), max_size=60))
def test_a_stream_may_be_split_at_any_byte(offsets):
    assert list(parse_events(cut(WIRE, offsets))) == EVENTS


@given(st.lists(st.sampled_from([b"data", b"event", b"id", b":", b" ", b"\r", b"\n", b"\xff", b"\xef\xbb\xbf", b"\0"])))
def test_any_bytes_give_the_same_events_whole_or_byte_by_byte(pieces):
    data = b"".join(pieces)
    assert list(parse_events(cut(data, range(len(data))))) == list(parse_events([data]))


def test_a_stream_is_never_reopened_and_a_refusal_is_recorded(project):
    project.flow(
        "a",
        get("/events?data=only", "ends", request={"method": "POST", "body": "x"}, sse={}),
        get("/events?stay&data=kept", "stays", sse={"maxDurationMs": 1000}),
        get("/reply?status=401&body=denied", "refused", 401, sse={}),
    )
    project.run().expect(0)
    ends, stays, refused = project.lines()
    assert (len(project.api.requests), ends["events"], stays["events"]) == (3, [{"data": "only"}], [{"data": "kept"}])
    assert ("body" in ends["response"], refused["response"]["text"], refused["events"]) == (False, "denied", [])
