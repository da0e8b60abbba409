"""Compressed bodies: whole, cut short, and in an encoding whose library is missing."""

import gzip
import json
import random
import sys
import zlib
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_klaus.transport.decoding import Undecodable, decoded, encodings
from tests.support.project import get
from tests.support.raw import answer, running_raw

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
DOCUMENT = json.dumps({"a": 1, "noise": random.Random(1).randbytes(2000).hex(), "padding": "x" * 300_000}).encode()
HAS_A = {"body": [{"path": "$.a", "equals": 1}]}


def brotli(data):
    return pytest.importorskip("brotlicffi").compress(data, quality=1)


def zstd(data):
    return pytest.importorskip(ZSTD).compress(data)


# The header, and how to make a body that has it.
WAYS = {
    "gzip": ("gzip", gzip.compress),
    "gzip members": ("X-GZip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    "deflate": ("deflate", zlib.compress),
    "bare deflate": ("deflate", lambda data: zlib.compress(data, wbits=-zlib.MAX_WBITS)),
    "br": ("br", brotli),
    "zstd": ("zstd", zstd),
    "zstd frames": ("zstd", lambda data: zstd(data[:9]) + zstd(data[9:])),
    "stacked": ("deflate, identity, gzip", lambda data: gzip.compress(zlib.compress(data))),
}


def run_on(flows, body, header, **keys):
    with running_raw({"a": answer(body, "application/json", f"Content-Encoding: {header}")}) as host:
        flows.flow("a", get(f"http://{host}/a", "a", **keys))
        return flows.run()["a"]


@pytest.mark.parametrize("way", WAYS)
def test_a_whole_stream_is_decoded_and_a_cut_one_is_an_error(flows, way):
    header, compress = WAYS[way]
    assert run_on(flows, compress(DOCUMENT), header, check=HAS_A) == "passed"
    assert run_on(flows, compress(DOCUMENT)[:-1], header, status=200) == "error"
    assert "is cut short" in flows.errors()["a"]


@pytest.mark.parametrize("way", WAYS)
@given(offsets=st.lists(st.integers(0, 40) | st.integers(0, 3000), max_size=20))
@settings(max_examples=25)
def test_a_stream_may_be_split_at_any_byte_but_not_cut(way, offsets):
    header, compress = WAYS[way]
    data = compress(DOCUMENT)
    chunks = [data[start:end] for start, end in pairwise([0, *sorted(offsets), len(data)])]
    assert b"".join(decoded(iter(chunks), encodings(header))) == DOCUMENT
    with pytest.raises(Undecodable):
        list(decoded(iter([data[: -1 - sum(offsets) % 1500]]), encodings(header)))


@pytest.mark.parametrize("way", WAYS)
def test_a_bomb_is_decoded_in_small_pieces(way):
    header, compress = WAYS[way]
    sizes = [len(piece) for piece in decoded(iter([compress(bytes(2**23))]), encodings(header))]
    assert (sum(sizes), max(sizes) <= 2**17) == (2**23, True)


@pytest.mark.parametrize("way", ["gzip", "deflate", "br", "zstd"])
def test_a_body_that_is_not_in_its_encoding_is_an_error(flows, way):
    WAYS[way][1](b"")
    assert run_on(flows, b"\xff\xff is plain text", way, status=200) == "error"
    assert "cannot be decompressed" in flows.errors()["a"]


def test_what_clients_commonly_forgive_is_forgiven(flows):
    assert run_on(flows, gzip.compress(DOCUMENT) + b"\r\n\0", "gzip", check=HAS_A) == "passed"
    assert run_on(flows, DOCUMENT, "UTF-8", check=HAS_A) == "passed"
    assert run_on(flows, b"", "gzip", status=200) == "passed"


def test_an_event_stream_may_be_compressed_but_not_cut(flows):
    whole = gzip.compress(b"data: a\n\ndata: b\n\n")
    bodies = {"whole": whole, "cut": whole[:-4]}
    scripts = {name: answer(body, "text/event-stream", "Content-Encoding: gzip") for name, body in bodies.items()}
    with running_raw(scripts) as host:
        for name in scripts:
            flows.flow(name, get(f"http://{host}/{name}", name, sse={}, check={"eventCount": {"equals": 2}}))
        assert flows.run() == {"whole": "passed", "cut": "error"}


@pytest.mark.parametrize(("header", "package"), [("br", "brotli"), ("zstd", "backports.zstd")])
def test_without_the_library_only_what_reads_the_body_is_an_error(project, header, package):
    project.write("conftest.py", f"import sys\nsys.modules.update(dict.fromkeys(['brotli', 'brotlicffi', '{ZSTD}']))\n")
    types = {"json": "application/json", "text": "text/plain", "stream": "text/event-stream"}
    with running_raw(
        {name: answer(b"abc", kind, f"Content-Encoding: {header}") for name, kind in types.items()}
    ) as host:
        grant = {"grant": "client_credentials", "tokenUrl": f"http://{host}/json", "clientId": "a", "clientSecret": "b"}
        readers = [
            get(f"http://{host}/json", "path", check={"body": [{"path": "$.error", "exists": False}]}),
            get(f"http://{host}/json", "schema", check={"bodySchema": {"type": "object"}}),
            get(f"http://{host}/text", "text", check={"bodyText": {"contains": "abc"}}),
            get(f"http://{host}/text", "path in text", check=HAS_A),
            get(f"http://{host}/text", "capture", capture={"a": {"regex": "."}}),
            get(f"http://{host}/stream", "stream", sse={}),
            get("/echo", "token", request={"auth": {"oauth2": grant}}),
        ]
        steps = [*readers, get(f"http://{host}/json", "status", 200)]
        project.flow("a", *(step | {"continueOnError": True} for step in steps))
        project.run().expect(3)
    remedy = f"Content-Encoding {header}; to read it, install the package {package}"
    assert [name for name, error in project.errors().items() if remedy in error] == [step["name"] for step in readers]
    (line,) = project.lines()
    assert (line["status"], line["response"]["binary"]["size"]) == ("passed", 3)
