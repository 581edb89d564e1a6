"""Decodes one track of a file from end to end, and keeps account of all that could not be read."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import av
from av.container import InputContainer

from hibiki_common.limits import MAX_AUDIO_SECONDS
from hibiki_common.warnings import TranslationWarning, clock
from hibiki_infer.audio import parts
from hibiki_infer.audio.container import (
    UNTIMED_FORMATS,
    decoder_of,
    format_name,
    header_seconds,
    hides_its_start,
    length_is_guessed,
    open_container,
    tracks_by_preference,
)
from hibiki_infer.audio.coverage import TOLERANCE_SECONDS, Coverage
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.parts import Window
from hibiki_infer.audio.timing import SHORTEST_HOLE_BYTES, ByteClock, Packet, TrackClock
from hibiki_infer.errors import DamagedAudio, InputError, NoAudio, TooLong

# These hold one run of samples, which can go on past the end that the header declares.
_PLAIN_FORMATS = {"aiff", "au", "caf", "w64", "wav"}
_PLAIN_CODECS = ("pcm_", "adpcm_", "gsm")
_MOST_SILENT_BYTES = 1 << 18
_PLAIN_PACKET_BYTES = 1 << 14
# FFmpeg's score, out of 100, for a format that it is fairly sure of.
_SURE_SCORE = 50
# A demuxer that has lost its place gives up after no fewer bytes, and can be asked again.
_BYTES_AN_ERROR = 1024
_MOST_PARTS = 20_000
_LEAD_IN_SECONDS = 2

# From one second of a recording up to another.
type Seconds = tuple[float, float]
EVERYTHING: Seconds = (0, math.inf)
NOTHING: Seconds = (math.inf, math.inf)


@dataclass(frozen=True)
class Gap:
    """Seconds with no samples: a pause in the timestamps, or what could not be decoded."""

    seconds: float


@dataclass(frozen=True)
class AudioInfo:
    # What the header says, if anything.
    duration: float | None
    format: str
    codec: str
    sample_rate: int
    channels: int
    tracks: int


class Decoding:
    """One pass over a track of the recordings that a file holds, as `parts.split` found them."""

    def __init__(self, windows: Sequence[Window], limits: Limits, track: int | None) -> None:
        self.seconds = 0.0
        # Of the first recording, once it has given a frame.
        self.info: AudioInfo | None = None
        self.most_channels = 0
        # The channel that the layout calls low-frequency effects, as surround has.
        self.bass_channel: int | None = None
        self._windows = deque(windows)
        self._limits = limits
        self._track = track
        self._damage: list[float] = []
        self._warnings: dict[str, TranslationWarning] = {}

    @property
    def warnings(self) -> list[TranslationWarning]:
        """What was wrong with the file, once it has been read."""
        if not self._damage:
            return list(self._warnings.values())
        first, last = self._damage
        message = f"Damaged audio between {clock(first)} and {clock(last)} was left out."
        return [TranslationWarning("damaged_part", message, first, last), *self._warnings.values()]

    def frames(self, *, decode: Seconds = EVERYTHING) -> Iterator[av.AudioFrame | Gap]:
        """Yields the sound. Outside `decode`, a packet that gives its length comes as a gap."""
        refusal: InputError | None = None
        for _ in range(_MOST_PARTS):
            window = self._windows.popleft()
            try:
                with open_container(window) as container:
                    yield from self._read(window, container, decode)
            except TooLong:
                raise
            except InputError as error:
                refusal = refusal or error
                if (size := parts.count_nonzero(window)) > SHORTEST_HOLE_BYTES:
                    self._warn_unread(size)
            if not self._windows:
                break
        else:
            raise DamagedAudio(f"The file is more than {_MOST_PARTS:,} recordings, end to end.")
        if not self.info:
            raise refusal or NoAudio("The file holds no audio.")

    def _read(
        self, window: Window, container: InputContainer, decode: Seconds
    ) -> Iterator[av.AudioFrame | Gap]:
        tracks = tracks_by_preference(container)
        stream = container.streams.audio[self._track if self._track in tracks else tracks[0]]
        duration = header_seconds(container, stream)
        if duration and not length_is_guessed(container):
            self._limits.check_seconds(duration)
        decoder, coverage = decoder_of(stream, window), Coverage(window, container)
        track_clock = self._clock(container, stream, coverage)
        heard = False
        # From a little earlier, as a decoder needs some packets to settle.
        first, last = decode[0] - _LEAD_IN_SECONDS, decode[1]
        for packet, hole in _packets(window, container, stream, coverage):
            is_wanted = first <= self.seconds < last
            if heard and not is_wanted and (length := track_clock.length_of(packet)):
                frames = []
            elif (decoded := _decode(decoder, packet)) is not None:
                frames, length = decoded, sum(frame.samples / frame.rate for frame in decoded)
            else:
                track_clock.pass_over(packet, hole)
                continue
            if not length:
                continue
            if not heard:
                self._describe(container, decoder, duration)
                heard = True
            gap, damaged = track_clock.place(packet, hole, length)
            if damaged:
                self._note_damage(damaged)
            if not frames and first <= self.seconds + gap < last:
                # The gap before it has brought it within what is wanted.
                frames = _decode(decoder, packet) or []
            self.seconds += gap + length
            self._limits.check_seconds(self.seconds)
            if silence := gap + (0 if frames else length):
                yield Gap(silence)
            yield from frames
        if track_clock.bad_bytes and not heard:
            raise DamagedAudio("The recording is damaged: none of its audio can be decoded.")
        self._check_the_end(window, coverage, track_clock)

    def _clock(
        self, container: InputContainer, stream: av.AudioStream, coverage: Coverage
    ) -> TrackClock:
        tick = float(stream.time_base or 0)
        if format_name(container) in UNTIMED_FORMATS:
            return ByteClock(tick, coverage)
        origin = None if hides_its_start(container) else (container.start_time or 0) / av.time_base
        longest_gap = max(self._limits.max_seconds, MAX_AUDIO_SECONDS)
        return TrackClock(tick, origin, longest_gap)

    def _describe(
        self, container: InputContainer, decoder: av.AudioCodecContext, duration: float | None
    ) -> None:
        self.most_channels = max(self.most_channels, decoder.channels)
        if "LFE" in (names := [channel.name for channel in decoder.layout.channels]):
            self.bass_channel = names.index("LFE")
        self.info = self.info or AudioInfo(
            duration,
            format_name(container),
            decoder.codec.canonical_name,
            decoder.sample_rate,
            decoder.channels,
            len(container.streams.audio),
        )

    def _check_the_end(self, window: Window, coverage: Coverage, track_clock: TrackClock) -> None:
        """Queues a recording that follows this one, or warns of what may be missing."""
        if isinstance(track_clock, ByteClock):
            # What was taken for its last frames may be anything, even another recording.
            coverage.surplus = max(coverage.surplus, track_clock.bad_bytes)
            track_clock.bad_seconds = 0
        rest = _rest(window, coverage)
        following = _next_recording(rest) if rest.size < window.size else None
        if following:
            self._windows.extendleft(reversed(parts.split(following)))
        size = 0 if following or coverage.ends_mid_page else parts.count_nonzero(rest)
        if not coverage.could_be_an_index(size):
            self._warn_unread(size)
        elif (missing := coverage.missing_seconds(track_clock.seconds)) is not None:
            end = self.seconds
            message = f"The file is cut short: it ends at {clock(end)}, before its header says."
            warning = TranslationWarning("cut_short", message, end, end + missing)
            self._warnings.setdefault(warning.code, warning)
        elif track_clock.bad_seconds > TOLERANCE_SECONDS:
            self._note_damage(track_clock.bad_seconds)

    def _note_damage(self, seconds: float) -> None:
        start, end = sorted((self.seconds, self.seconds + seconds))
        self._damage = [(self._damage or [start])[0], end]

    def _warn_unread(self, size: int) -> None:
        end = self.seconds
        message = f"After {clock(end)}, {size:,} bytes could not be read. They may hold speech."
        self._warnings.setdefault(
            "unread_part", TranslationWarning("unread_part", message, end, end)
        )


def _packets(
    window: Window, container: InputContainer, stream: av.AudioStream, coverage: Coverage
) -> Iterator[tuple[Packet, int]]:
    """Yields a track's packets, each with the most bytes that were passed over before it."""
    hole, index = 0, stream.index
    for packet in demux(window, container):
        hole = max(hole, coverage.add(packet))
        if packet.stream_index == index:
            yield packet, hole
            hole = 0
    codec = stream.codec_context
    if format_name(container) in _PLAIN_FORMATS and codec.name.startswith(_PLAIN_CODECS):
        rest = _rest(window, coverage)
        if coverage.stop and rest.size > SHORTEST_HOLE_BYTES and not _next_recording(rest):
            yield from ((packet, 0) for packet in _plain_packets(window, coverage, codec))
    # An empty packet has the decoder give up what it still holds.
    yield av.Packet(), 0


def demux(window: Window, container: InputContainer) -> Iterator[Packet]:
    """Yields the packets of every stream, and reads on after errors."""
    for _ in range(1 + window.size // _BYTES_AN_ERROR):
        with suppress(av.FFmpegError):
            yield from (packet for packet in container.demux() if packet.size)
            return


def _decode(decoder: av.AudioCodecContext, packet: Packet) -> list[av.AudioFrame] | None:
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return None


def _rest(window: Window, coverage: Coverage) -> Window:
    """Gives the bytes after a recording that nothing accounts for."""
    return window.slice(parts.after_metadata(window, coverage.end_of_media()))


def _next_recording(rest: Window) -> Window | None:
    for candidate in (rest.slice(start) for start in parts.possible_starts(rest)):
        with suppress(InputError), open_container(parts.split(candidate, 0)[0]) as container:
            if container.probe_score >= _SURE_SCORE and container.streams.audio:
                return candidate
    return None


def _plain_packets(
    window: Window, coverage: Coverage, codec: av.AudioCodecContext
) -> Iterator[Packet]:
    """Yields the samples that follow the declared end, as when a header was written too early."""
    block = max(codec.block_align, 1)
    step, stop = block * max(_PLAIN_PACKET_BYTES // block, 1), parts.before_zeros(window)
    # A little silence is the recording's own. More is room that the recorder set aside.
    stop = window.size if window.size - stop < _MOST_SILENT_BYTES else stop
    for offset in range(coverage.stop, stop, step):
        content = window.at(offset, min(step, stop + block - 1 - offset))
        coverage.stop = offset + len(content)
        if whole := len(content) // block * block:
            yield av.Packet(content[:whole])
