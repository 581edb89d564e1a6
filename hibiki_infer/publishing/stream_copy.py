"""Takes a video's packets as they are, for another container."""

from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from hibiki_infer.audio.decoding import demux
from hibiki_infer.audio.parts import Window

# A clock that goes back by less than this many seconds has slipped. By more, it has begun again.
_LONGEST_SLIP_SECONDS = 1


def copied_packets(
    window: Window, source: InputContainer, copies: dict[Stream, Stream]
) -> "Iterator[av.Packet[Any]]":
    """Yields the packets of each stream in `copies`, on a clock that starts with the recording."""
    for stream in source.streams:
        stream.discard = Discard.default if stream in copies else Discard.all
    origin = max(source.start_time or 0, 0) / av.time_base
    clocks = {stream.index: _PacketClock(stream, origin) for stream in copies}
    targets = {stream.index: copy for stream, copy in copies.items()}
    for packet in demux(window, source):
        target = targets.get(packet.stream_index)
        # A player makes what it can of a broken picture, but may stop at broken sound.
        if target and not (packet.is_corrupt and target.type == "audio"):
            clocks[packet.stream_index].stamp(packet)
            packet.stream = target
            yield packet


class _PacketClock:
    """Moves a stream's timestamps to start at `origin`, and keeps them rising as muxers need."""

    def __init__(self, stream: Stream, origin: float) -> None:
        self._ticks_a_second = 1 / float(stream.time_base)
        self._shift = -round(origin * self._ticks_a_second)
        self._last: int | None = None
        self._next = 0

    def stamp(self, packet: "av.Packet[Any]") -> None:
        if packet.dts is None:
            # Matroska leaves it out of the first packets, where the muxer works it out.
            packet.pts = self._next if packet.pts is None else packet.pts + self._shift
            self._next = packet.pts + (packet.duration or 1)
            return
        dts = packet.dts + self._shift
        if self._last is not None and dts <= self._last:
            if self._last - dts > _LONGEST_SLIP_SECONDS * self._ticks_a_second:
                self._shift += self._next - dts
            dts = max(packet.dts + self._shift, self._last + 1)
        packet.pts = dts if packet.pts is None else max(packet.pts + self._shift, dts)
        packet.dts = self._last = dts
        self._next = dts + (packet.duration or 1)
