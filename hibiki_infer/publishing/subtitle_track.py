"""Subtitles as a track of a video."""

import html
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av.container import OutputContainer
from av.stream import Stream

from hibiki_infer.subtitles import Cue

_TICK = Fraction(1, 1000)
# MP4's encoder makes the track's description of its font from a header in this form.
_STYLE = b"""[Script Info]
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, BackColour, Alignment
Style: Default,Arial,16,&Hffffff,&H0,2
"""


def add_subtitle_stream(output: OutputContainer, codec: str) -> Stream:
    if codec != "mov_text":
        return output.add_mux_stream(codec, time_base=_TICK)
    stream = output.add_stream("mov_text", time_base=_TICK)
    stream.codec_context.subtitle_header = _STYLE
    return stream


def subtitle_packets(
    cues: Iterable[Cue], stream: Stream, codec: str
) -> "Iterator[av.Packet[Stream]]":
    for cue in cues:
        start, end = round(cue.start / _TICK), round(cue.end / _TICK)
        packet = av.Packet(_payload(cue.text, codec))
        packet.stream, packet.time_base = stream, _TICK
        packet.pts = packet.dts = start
        packet.duration = end - start
        packet.is_keyframe = True
        yield packet


def _payload(text: str, codec: str) -> bytes:
    encoded = (html.escape(text, quote=False) if codec == "webvtt" else text).encode()
    return len(encoded).to_bytes(2) + encoded if codec == "mov_text" else encoded
