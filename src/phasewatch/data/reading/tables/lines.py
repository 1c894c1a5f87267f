"""A text file, plain or gzipped, as blocks of whole lines in UTF-8, so that it is never in memory twice."""

import codecs
import gzip
import io
from collections.abc import Iterator
from itertools import chain

lazy from charset_normalizer import from_bytes

from phasewatch.data.reading import limits
from phasewatch.errors import InputError

BLOCK_BYTES = 16 * 2**20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference: the last fits almost any bytes
LONGEST_CELL = 4096  # of several lines; a quote that stays open for longer is a stray one


def blocks_of_lines(file: io.BufferedReader, source: str, most_bytes: int) -> Iterator[bytes]:
    return _whole_rows(_as_utf8(_unpacked(file, source, most_bytes), source), source)


def _unpacked(file: io.BufferedReader, source: str, most_bytes: int) -> Iterator[bytes]:
    packed = file.peek(2).startswith(b"\x1f\x8b")
    stream = gzip.GzipFile(fileobj=file) if packed else file
    size = 0
    while block := _next_block(stream, can_seek=file.seekable() and not packed):
        size += len(block)
        limits.require_within(size, most_bytes, "bytes", source)
        if packed and size > limits.FREE_EXPANSION and file.seekable():
            expansion = size / file.tell()
            limits.require_within(expansion, limits.EXPANSION, "bytes from each compressed byte", source)
        yield block


def _next_block(stream: io.BufferedIOBase, can_seek: bool) -> bytes:
    """Up to the end of a line. Finding that first spares a copy of the block."""
    if not can_seek:
        return stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES)
    start = stream.tell()
    stream.seek(start + BLOCK_BYTES)
    rest = stream.readline(BLOCK_BYTES)
    stream.seek(start)
    return stream.read(BLOCK_BYTES + len(rest))


def _as_utf8(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """ASCII is UTF-8 already, so the first block with anything else settles the encoding."""
    encoding = decoder = None
    for block in blocks:
        if block.isascii() and encoding != "utf_16":
            yield block
            continue
        encoding = encoding or _encoding(block, source)
        decoder = decoder or codecs.getincrementaldecoder(encoding)("replace")
        yield decoder.decode(block).replace("\ufeff", "").encode()  # a logger that appends marks every line


def _encoding(block: bytes, source: str) -> str:
    sample = block.removesuffix(b"\n") if len(block) % 2 else block  # half a line feed of UTF-16
    if not (matches := from_bytes(sample, cp_isolation=ENCODINGS, threshold=100)):
        raise InputError(f"{source}: it is not Parquet, Excel, or text in UTF-8, UTF-16 or Windows-1252")
    return min((match.encoding for match in matches), key=ENCODINGS.index)


def _whole_rows(blocks: Iterator[bytes], source: str) -> Iterator[bytes]:
    block = next(blocks, b"")
    returns_only = b"\n" not in block[:-1] and b"\r" in block
    for following in chain(blocks, [b""]):
        if returns_only:
            block = block.replace(b"\r", b"\n")
        limits.require_within(len(block) - block.rfind(b"\n"), limits.LINE_BYTES, "bytes in one line", source)
        end = _end_of_last_row(block) if following else len(block)
        if end:
            yield block[:end]
        block = block[end:] + following


def _end_of_last_row(block: bytes) -> int:
    end = block.rfind(b"\n") + 1
    if b'"' in block and block.count(b'"', 0, end) % 2:
        opening = block.rfind(b'"', 0, end)
        if end - opening < LONGEST_CELL:
            return block.rfind(b"\n", 0, opening) + 1
    return end
