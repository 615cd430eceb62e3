"""A text file as blocks of whole UTF-8 lines, whatever its compression and encoding.

The readers of CSV and JSON parse one block at a time. A plain UTF-8 file can be entered at any
line, so workers share it; a compressed or transcoded one is read from its start.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ranklens.errors import RanklensError
from ranklens.io.formats.base import Span, even_spans
from ranklens.storage.locations import Location

BLOCK_BYTES = 8 << 20
HEAD_BYTES = 1 << 18
MAX_LINE_BYTES = 64 << 20
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # pzstd starts with a skippable frame
    rb"BZh": "bz2",
}
_TYPICAL_COMPRESSION = 5


@dataclass(frozen=True)
class Block:
    data: bytearray
    offset: int  # in the uncompressed UTF-8 text


class TextFile:
    def __init__(self, location: Location, size: int, magic: bytes, encoding: str) -> None:
        self.location = location
        self._size = size
        self._encoding = encoding
        self._compression = next((c for m, c in _COMPRESSIONS.items() if re.match(m, magic)), None)
        self._seekable = not self._compression and encoding == "utf-8"
        with self._open(0) as stream:
            head: bytes = stream.read(HEAD_BYTES)
            self.complete = len(head) < HEAD_BYTES
            while not self.complete and head.count(b"\n") < 3 and b"\r" not in head:
                more = stream.read(len(head))
                head += more
                self.complete = not more
                if len(head) > MAX_LINE_BYTES:
                    break
        self.start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self._newline = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
        whole_lines = len(head) if self.complete else head.rfind(self._newline) + 1
        self.head = head[self.start : whole_lines or None]
        bytes_in_all = size * (_TYPICAL_COMPRESSION if self._compression else 1)
        lines = self.head.count(self._newline) + 1
        self.rows = lines if self.complete else lines * bytes_in_all // max(1, len(self.head))

    def _open(self, offset: int) -> pa.NativeFile:
        stream = self.location.open()
        if self._seekable:
            stream.seek(offset)
            return stream
        stream = pa.input_stream(stream, compression=self._compression, buffer_size=1 << 20)
        stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
        stream.read(offset)
        return stream

    def limit_line(self, length: int) -> None:
        if length > MAX_LINE_BYTES:
            raise RanklensError(
                f"{self.location.name} has a line longer than {MAX_LINE_BYTES >> 20} MB, "
                "so it is not a text log."
            )

    def whole(self) -> bytes:
        with self._open(self.start) as stream:
            return bytes(stream.read())

    def ends_with_line_break(self) -> bool:
        """Compressed files count as ending well, as their format notices a cut."""
        if not self._seekable:
            return True
        with self._open(self._size - 1) as stream:
            return stream.read(1) in (b"\n", b"\r")

    def spans(self, start: int, count: int) -> list[Span]:
        return even_spans(start, self._size, count) if self._seekable else []

    def _line_start(self, offset: int) -> int:
        """Where the first line that begins at or after `offset` begins."""
        with self._open(offset - 1) as stream:
            while block := stream.read(1 << 16):
                if (found := block.find(self._newline)) >= 0:
                    return int(offset + found)
                offset += len(block)
        return self._size

    def is_last(self, span: Span | None) -> bool:
        return span is None or self._line_start(span[1]) == self._size

    def blocks(self, start: int, span: Span | None, smaller: int = 1) -> Iterator[Block]:
        """The lines from `start` on, or those of them that begin in `span`."""
        left = self._size - start if self._seekable else 1 << 62
        if span:
            start = start if span[0] <= start else self._line_start(span[0])
            left = self._line_start(span[1]) - start
        carried = bytearray()
        with self._open(start) as stream:
            while left > 0:
                size = min(left, BLOCK_BYTES // smaller, HEAD_BYTES if self.complete else left)
                data = bytearray(len(carried) + size)
                data[: len(carried)] = carried
                with memoryview(data) as view:
                    count = stream.readinto(view[len(carried) :])
                left = left - count if count else 0
                del data[len(carried) + count :]
                cut = data.rfind(self._newline) + 1 if left else len(data)
                carried = data[cut:]
                self.limit_line(len(carried))
                del data[cut:]
                if cut:
                    yield Block(data, start)
                start += cut

    def line_at(self, offset: int) -> int:
        """The number of the line that begins at `offset`. For errors only: it reads the file."""
        line = 1
        with self._open(0) as stream:
            while offset and (block := stream.read(min(offset, BLOCK_BYTES))):
                line += block.count(self._newline)
                offset -= len(block)
        return line
