"""Undoes a body's Content-Encoding in pieces of bounded size. Unlike urllib3, it notices a stream that is cut short."""

import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

from pytest_klaus.transport.base import CHUNK_BYTES

Chunks = Iterator[bytes]

_MAX_LAYERS = 5
_GZIP_START = b"\x1f\x8b"
_ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# The modules that can decode an encoding, and what to install for one.
_LIBRARIES = {"br": (("brotlicffi", "brotli"), "brotli"), "zstd": ((_ZSTD_MODULE,), "backports.zstd")}


class Undecodable(Exception):
    """Its text completes "the response ..."."""


def encodings(header: str) -> list[str]:
    """The known encodings in the header, outermost first. Servers also write `identity`, `none` or a charset here."""
    return [name for word in reversed(header.lower().split(",")) if (name := word.strip()) in _DECODERS]


def missing_library(names: list[str]) -> str | None:
    """Why a body in these encodings cannot be read here, if it cannot."""
    for name in names:
        if name in _LIBRARIES and _library(name) is None:
            return f"the body has Content-Encoding {name}; to read it, install the package {_LIBRARIES[name][1]}"
    return None


def decoded(chunks: Chunks, names: list[str]) -> Chunks:
    """Some of the chunks are empty, so that the reader can look at the clock while input gives no output."""
    if len(names) > _MAX_LAYERS:
        raise Undecodable(f"is compressed more than {_MAX_LAYERS} times over")
    for name in names:
        chunks = _layer(chunks, name)
    return chunks


def _layer(chunks: Chunks, name: str) -> Chunks:
    """Undoes one encoding. An empty body is fine: the response to a HEAD names its encoding too."""
    if start := _filled(b"", chunks):
        try:
            yield from _DECODERS[name](start, chunks)
        except EOFError:
            raise Undecodable(f"is cut short: its {name} stream has no end") from None
        except _errors(name):
            raise Undecodable("cannot be decompressed as its Content-Encoding says") from None


def _filled(start: bytes, rest: Chunks) -> bytes:
    """`start` with enough of `rest` to tell a format by, if there is that much."""
    while len(start) < len(_GZIP_START) and (more := next(rest, None)) is not None:
        start += more
    return start


def _errors(name: str) -> type[Exception]:
    library = _library(name) if name in _LIBRARIES else zlib
    found: type[Exception] = library.ZstdError if name == "zstd" else library.error
    return found


@cache
def _library(name: str) -> Any:
    for module in _LIBRARIES[name][0]:
        try:
            return import_module(module)
        except ImportError:
            continue
    return None


def _gzip(start: bytes, rest: Chunks) -> Chunks:
    """Members may follow one another. Anything else after a whole one is passed over, as gzip does."""
    while True:
        start = yield from _inflated(start, rest, 16 + zlib.MAX_WBITS)
        if not (start := _filled(start, rest)).startswith(_GZIP_START):
            break
    yield from _passed_over(rest)


def _deflate(start: bytes, rest: Chunks) -> Chunks:
    """The standard asks for zlib's wrapper, but some servers send the bare stream."""
    is_wrapped = start[0] & 0x0F == zlib.DEFLATED and int.from_bytes(start[:2]) % 31 == 0
    yield from _inflated(start, rest, zlib.MAX_WBITS if is_wrapped else -zlib.MAX_WBITS)
    yield from _passed_over(rest)


def _passed_over(rest: Chunks) -> Chunks:
    """Reads on to the end of the body, which may still turn out to be cut."""
    return (b"" for _ in rest)


def _inflated(start: bytes, rest: Chunks, window_bits: int) -> Generator[bytes, None, bytes]:
    """Returns what it has read beyond the end of the stream."""
    stream = zlib.decompressobj(window_bits)
    for data in chain([start], rest):
        yield (piece := stream.decompress(data, CHUNK_BYTES))
        while len(piece) == CHUNK_BYTES and not stream.eof:
            yield (piece := stream.decompress(stream.unconsumed_tail, CHUNK_BYTES))
        if stream.eof:
            return stream.unused_data
    raise EOFError


def _brotli(start: bytes, rest: Chunks) -> Chunks:
    stream = _library("br").Decompressor()
    # Before 1.2, the libraries cannot limit their output.
    limit = {"output_buffer_limit": CHUNK_BYTES} if hasattr(stream, "can_accept_more_data") else {}
    for data in chain([start], rest):
        yield (piece := stream.process(data, **limit))
        while limit and (piece or not stream.can_accept_more_data()) and not stream.is_finished():
            yield (piece := stream.process(b"", **limit))
    if not stream.is_finished():
        raise EOFError


def _zstd(start: bytes, rest: Chunks) -> Chunks:
    stream = _library("zstd").ZstdDecompressor()
    for data in chain([start], rest):
        while data or not (stream.needs_input or stream.eof):
            if stream.eof:
                stream = _library("zstd").ZstdDecompressor()
            yield stream.decompress(data, CHUNK_BYTES)
            data = stream.unused_data
    if not stream.eof:
        raise EOFError


_DECODERS: dict[str, Callable[[bytes, Chunks], Chunks]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}
