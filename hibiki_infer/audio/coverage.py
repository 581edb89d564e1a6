"""Compares what was read of one recording with what its bytes and its header say is there."""

import re
from functools import cached_property

import av
from av.container import InputContainer

from hibiki_infer.audio.container import PARSED_FORMATS, format_name, length_is_guessed
from hibiki_infer.audio.parts import Window, after_id3, after_whole_boxes, before_zeros, find

# Codec delays and padding make honest headers a little wrong.
TOLERANCE_SECONDS = 0.5
# A recorder that writes to a pipe declares a size of 2 GiB or so, meaning "unknown".
_PLACEHOLDER_SIZE = 0x7FFF0000
# An index that is not recognized is no more of a file than this.
_LARGEST_INDEX_SHARE = 0.1
_LARGEST_SMALL_INDEX_BYTES = 4096
_LARGEST_PAGE_BYTES = 1 << 16
_LAST_PAGE = 0x04


class Coverage:
    """Follows the packets of all streams through a recording's bytes and along its clock."""

    def __init__(self, window: Window, container: InputContainer) -> None:
        self._window = window
        self._container = container
        self.is_indexed = format_name(container) == "mov"
        # The bytes that packets came from.
        self.start: int | None = None
        self.stop = 0
        self._position: int | None = None
        self._is_parsed = format_name(container) in PARSED_FORMATS
        self._largest = 0
        # FFmpeg leaves what it skips between ADTS frames out of their positions.
        self._loses_count = format_name(container) == "aac"
        # The bytes of the last packet that may be something else, stuck to its frame.
        self.surplus = 0
        # By stream, the last packet's time and where it ended, in that stream's ticks.
        self._times: dict[int, tuple[int, int]] = {}

    def add(self, packet: "av.Packet[av.stream.Stream]") -> int:
        """Notes a packet, and returns how many bytes before it belong to none."""
        if (pts := packet.pts) is not None:
            last, end = self._times.get(packet.stream_index, (pts, pts))
            self._times[packet.stream_index] = pts, max(end, pts + (packet.duration or pts - last))
        if self._is_parsed:
            swollen = self._largest and packet.size > 2 * self._largest + _LARGEST_SMALL_INDEX_BYTES
            self.surplus = packet.size - 1 if swollen else 0
            self._largest = max(self._largest, packet.size)
        position = self._find(packet) if self._loses_count else packet.pos
        if position is None or position == self._position:
            self.stop += packet.size if self.start is not None else 0
            return 0
        if self.start is None:
            self.start = self.stop = position
        skipped = position - self.stop
        self._position, self.stop = position, max(self.stop, position + packet.size)
        return 0 if self.is_indexed else max(skipped, 0)

    def _find(self, packet: "av.Packet[av.stream.Stream]") -> int | None:
        head = bytes(packet)[:16]
        if self._window.at(self.stop, len(head)) == head:
            return self.stop
        self.stop = after_id3(self._window, self.stop)
        found = next(find(re.compile(re.escape(head)), self._window.slice(self.stop)), None)
        return None if found is None else self.stop + found

    def seconds_of(self, size: int, seconds_read: float) -> float:
        """Guesses how long that many bytes would play, at the rate of those that were read."""
        return size * seconds_read / max(self.stop - (self.start or 0), 1)

    def end_of_media(self) -> int:
        """The offset from which nothing belongs to this recording's packets or its index."""
        if self.start is None:  # Some demuxers do not say where their packets lie.
            return self._window.size
        return max(
            self.stop - self.surplus, after_whole_boxes(self._window)[0] if self.is_indexed else 0
        )

    @cached_property
    def ends_mid_page(self) -> bool:
        """Whether this is an Ogg whose last page, which FFmpeg drops, is only partly there."""
        if format_name(self._container) != "ogg":
            return False
        start = max(before_zeros(self._window) - _LARGEST_PAGE_BYTES, 0)
        _, found, page = self._window.at(start, 2 * _LARGEST_PAGE_BYTES).rpartition(b"OggS\0")
        if not found:
            return False
        # Room that was set aside and never filled follows a page that does not end the stream.
        if page.endswith(bytes(_LARGEST_SMALL_INDEX_BYTES)) and not page[0] & _LAST_PAGE:
            return True
        # After 21 bytes come the number of its segments, and their sizes.
        return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])

    def could_be_an_index(self, size: int) -> bool:
        share = 0 if self.is_indexed else _LARGEST_INDEX_SHARE * self._window.size
        return size <= max(share, _LARGEST_SMALL_INDEX_BYTES)

    def missing_seconds(self, seconds_read: float) -> float | None:
        """How much the header promises beyond the end, if the recording is cut short."""
        container = self._container
        # Any stream may be the longest, and the header's clock may start before the first packet.
        ends = [end * (container.streams[n].time_base or 0) for n, (_, end) in self._times.items()]
        promised = 0 if length_is_guessed(container) else (container.duration or 0) / av.time_base
        if (missing := promised - max([seconds_read, *map(float, ends)])) > TOLERANCE_SECONDS:
            return missing
        if self.ends_mid_page:
            return 0
        if self.is_indexed:
            return 0 if after_whole_boxes(self._window)[1] in (b"moof", b"mdat") else None
        # FFmpeg shortens a WAV's length to fit the file. Some headers count themselves twice.
        if (lacking := _declared_size(self._window) - self._window.size) > (self.start or 0):
            return self.seconds_of(lacking, seconds_read)
        return None


def _declared_size(window: Window) -> int:
    head = window.at(0, 28)
    sizes = {
        b"RIFF": int.from_bytes(head[4:8], "little"),
        b"RIFX": int.from_bytes(head[4:8]),
        b"RF64": int.from_bytes(head[20:28], "little"),
        b"riff": int.from_bytes(head[16:24], "little"),
    }
    size = sizes.get(head[:4], 0)
    if head.startswith(b"caff") and (at := window.at(0, 1 << 16).find(b"data")) > 0:
        size = at + 12 + int.from_bytes(window.at(at + 4, 8))
    return size if size < _PLACEHOLDER_SIZE else 0
