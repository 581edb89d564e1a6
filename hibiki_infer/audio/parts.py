"""Finds the recordings in a file: there may be several, end to end, among tags and padding."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import BinaryIO

# How each kind of file starts. Each is long enough never to turn up by chance in 2 GiB.
_SIGNATURES = [
    re.compile(signature, re.DOTALL)
    for signature in (
        rb"RIFF....(?:WAVE|AVI )",
        rb"RIFX....WAVE",
        rb"RF64....WAVE",
        rb"riff\x2e\x91\xcf\x11",
        rb"FORM....AIF[FC]",
        rb"caff\x00\x01\x00\x00",
        rb"\.snd\x00\x00..........\x00\x00",
        rb"ftyp(?<=\x00\x00\x00.ftyp)(?!hei|avif|mif1)[ -~]{4}",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"OggS\x00\x02\x00{8}",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
        rb"#!AMR(?:-WB)?\n",
        rb"FLV\x01.\x00\x00\x00\x09",
        rb"wvpk....[\x02-\x10]\x04......\x00{4}.....[\x08-\x0f\x18-\x1f]",
        rb"TTA1\x01\x00.\x00",
        rb"\.RMF\x00\x00\x00\x12",
        rb"Creative Voice File",
        rb"nut/multimedia container",
        rb"\x06\x0e\x2b\x34\x02\x05\x01\x01\x0d\x01\x02\x01\x01\x02",
        rb"\xb7\xd8\x00\x20\x37\x49\xda\x11",
        rb"ID3[\x02-\x04]\x00[\x00\x10\x40\x80\xc0][\x00-\x7f]{4}(?:[A-Z]{3}|\x00\x00\x00)",
    )
]
_ID3 = _SIGNATURES[-1]
_MP3_FRAME = re.compile(rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]")
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_BOX_NAME = re.compile(rb"[ -~\xa9]{4}")
# Matroska's index, tags, attachments and chapters.
_ELEMENT = re.compile(rb"\x1c\x53\xbb\x6b|\x12\x54\xc3\x67|\x19\x41\xa4\x69|\x10\x43\xa7\x70")
_HEAD_BYTES = 32
_SCAN_BYTES = 1 << 16
_LONGEST_INDEX_BYTES = 1 << 20
# The first pages of an Ogg's streams follow each other closely, and each looks like a start.
_SHORTEST_PART_BYTES = 512


class Window:
    """A range of a file as a file. It has no name, which FFmpeg would take as a hint."""

    def __init__(self, file: BinaryIO, extent: range) -> None:
        self.file = file
        self.extent = extent
        self.size = len(extent)
        self._position = 0

    @classmethod
    def whole(cls, file: BinaryIO) -> "Window":
        return cls(file, range(file.seek(0, os.SEEK_END)))

    def at(self, offset: int, size: int) -> bytes:
        self.file.seek(self.extent.start + offset)
        return self.file.read(max(min(size, self.size - offset), 0))

    def slice(self, start: int, stop: int | None = None) -> "Window":
        return Window(self.file, self.extent[start:stop])

    def read(self, size: int) -> bytes:
        content = self.at(self._position, size)
        self._position += len(content)
        return content

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        # A damaged index points anywhere; an OSError would blame the machine for it.
        if not 0 <= position <= self.size:
            return -1
        self._position = position
        return position


def looks_like_media(window: Window) -> bool:
    """Whether the file starts as a recording does, or follows a tag that only recordings have."""
    follows_a_tag = _id3_size(Window.whole(window.file).at(0, 10))
    return bool(follows_a_tag) or _signature(window.at(0, _HEAD_BYTES)) not in (None, _ID3)


def split(window: Window, search_bytes: int | None = None) -> list[Window]:
    """Splits wherever the file's own signature comes again, and leaves out ID3 and APE tags."""
    window = window.slice(after_id3(window))
    starts = [0]
    if signature := _signature(window.at(0, _HEAD_BYTES)):
        last = 0
        for start in find(signature, window.slice(0, search_bytes)):
            if start - last >= _SHORTEST_PART_BYTES:
                starts.append(start)
            last = start
    parts = (window.slice(start, stop) for start, stop in pairwise([*starts, window.size]))
    return [part.slice(after_id3(part), _before_end_tags(part)) for part in parts]


def after_metadata(window: Window, offset: int) -> int:
    """Passes over the zeros, tags and chunks that may follow the last packet."""
    while (offset := _after_zeros(window, offset)) < window.size:
        head = window.at(offset, _HEAD_BYTES)
        if head[1:5] == b"ftyp":  # The zeros were the first bytes of an MP4.
            return offset - 3
        sizes = [size for size in _possible_sizes(head) if 8 < size <= window.size - offset]
        if not sizes or _signature(head) not in (None, _ID3):
            break
        offset += sizes[0]
    return offset


def possible_starts(window: Window) -> list[int]:
    """Lists where a recording may start: at once, or at a signature that follows an index."""
    near = window.slice(0, _LONGEST_INDEX_BYTES)
    firsts = {next(find(signature, near), 0) for signature in _SIGNATURES}
    return sorted(start for start in firsts | {0} if window.size - start > _SHORTEST_PART_BYTES)


def count_nonzero(window: Window) -> int:
    blocks = (window.at(offset, _SCAN_BYTES) for offset in range(0, window.size, _SCAN_BYTES))
    return sum(len(block) - block.count(0) for block in blocks)


def before_zeros(window: Window) -> int:
    """Finds where the zeros at the end begin."""
    stop = window.size
    while stop:
        start = max(stop - _SCAN_BYTES, 0)
        if kept := len(window.at(start, stop - start).rstrip(b"\0")):
            return start + kept
        stop = start
    return 0


def after_whole_boxes(window: Window) -> tuple[int, bytes | None]:
    """Finds where an MP4's chain of boxes ends, and the name of a box that is cut off there."""
    offset = 0
    while len(head := window.at(offset, 16)) >= 8 and _BOX_NAME.match(head, 4):
        size = int.from_bytes(head[:4])
        size = {0: window.size - offset, 1: int.from_bytes(head[8:])}.get(size, size)
        if size > window.size - offset:
            return offset, head[4:8]
        if size < 8:
            break
        offset += size
    return offset, None


def _signature(head: bytes) -> re.Pattern[bytes] | None:
    if _MP3_FRAME.match(head):
        return _ID3
    return next((s for s in _SIGNATURES if s.match(head, _lead(s))), None)


def _lead(signature: re.Pattern[bytes]) -> int:
    """How many bytes come before the pattern, which starts with fixed ones to be found fast."""
    return 4 if signature.pattern.startswith(b"ftyp") else 0


def find(signature: re.Pattern[bytes], window: Window) -> Iterator[int]:
    """Yields the offset of each match, some of them twice."""
    for offset in range(0, window.size, _SCAN_BYTES):
        for match in signature.finditer(window.at(offset, _SCAN_BYTES + _HEAD_BYTES)):
            yield offset + match.start() - _lead(signature)


def _id3_size(head: bytes) -> int:
    if not re.match(rb"ID3[\x02-\x04]..[\x00-\x7f]{4}", head, re.DOTALL):
        return 0
    footer = 10 if head[5] & 0x10 else 0
    return 10 + footer + sum(byte << 7 * (3 - index) for index, byte in enumerate(head[6:10]))


def after_id3(window: Window, offset: int = 0) -> int:
    """Passes over ID3 tags, whose thousands of fields or huge pictures FFmpeg would parse."""
    while 0 < (size := _id3_size(window.at(offset, 10))) <= window.size - offset:
        offset += size
    return offset


def _before_end_tags(window: Window) -> int:
    stop = window.size
    if stop > 128 and window.at(stop - 128, 3) == b"TAG":
        stop -= 128
    if stop > 32 and (footer := window.at(stop - 32, 32)).startswith(b"APETAGEX"):
        header = 32 if footer[23] & 0x80 else 0
        stop -= int.from_bytes(footer[12:16], "little") + header
    return max(stop, 0)


def _after_zeros(window: Window, offset: int) -> int:
    while (content := window.at(offset, 1 << 14)) and not (rest := content.lstrip(b"\0")):
        offset += len(content)
    return offset + len(content) - len(rest) if content else window.size


def _possible_sizes(head: bytes) -> list[int]:
    """Lists the sizes that a tag or chunk with this head would have, in each kind of file."""
    if size := _id3_size(head):
        return [size]
    if _ELEMENT.match(head) and len(head) > 4 and head[4]:
        width = 9 - head[4].bit_length()
        return [4 + width + (int.from_bytes(head[4 : 4 + width]) & (1 << 7 * width) - 1)]
    if not _CHUNK_NAME.match(head):
        return []
    wav, aiff = int.from_bytes(head[4:8], "little"), int.from_bytes(head[4:8])
    caf, wave64 = int.from_bytes(head[4:12]), int.from_bytes(head[16:24], "little")
    return [8 + wav, 8 + aiff, 12 + caf, wave64]
