"""Puts a dubbed video together. It parses the original, so `video` runs it in a helper process."""

import heapq
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from typing import Any, BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import Disposition, Stream

from hibiki_common.formats import OutputFormat, VideoFormat
from hibiki_infer.audio import parts
from hibiki_infer.audio.container import open_container, tracks_by_preference
from hibiki_infer.audio.decoding import Decoding, Gap
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.parts import Window
from hibiki_infer.audio.resampling import mono_frame, pool
from hibiki_infer.errors import UnsupportedVideo
from hibiki_infer.frames import SAMPLE_RATE, Samples
from hibiki_infer.publishing.containers import CONTAINERS, choose_container, picture_of
from hibiki_infer.publishing.muxing import AudioEncoder, open_muxer
from hibiki_infer.publishing.stream_copy import copied_packets
from hibiki_infer.publishing.subtitle_track import add_subtitle_stream, subtitle_packets
from hibiki_infer.publishing.voice_over import Ducker, Stretch, played
from hibiki_infer.subtitles import Cue

type Packets = Iterator[av.Packet[Any]]

_RATE = 48_000
_BLOCK_SAMPLES = _RATE
_MOST_PIXELS = 8192 * 4320
_PACKETS_A_STEP = 1_000


@dataclass(frozen=True)
class Dub:
    """All that goes into a dubbed video, but for the two files that it is made from."""

    format: VideoFormat
    # The original's audio track.
    track: int
    english_samples: int
    stretches: list[Stretch]
    cues: list[Cue]
    limits: Limits


def find_format(original: BinaryIO, wanted: OutputFormat) -> Iterator[VideoFormat]:
    with _open_picture(original) as container:
        sound = container.streams.audio[tracks_by_preference(container)[0]]
        yield choose_container(container, sound, wanted)


def dub(original: BinaryIO, english_wav: BinaryIO, file: BinaryIO, plan: Dub) -> Iterator[None]:
    """Writes the video, and yields after every few packets."""
    kind = CONTAINERS[plan.format]
    with _open_picture(original) as source:
        picture, sound = picture_of(source), source.streams.audio[plan.track]
        choose_container(source, sound, plan.format)
        windows = parts.split(Window.whole(original))
        if len(windows) > 1 and "mp4" in source.format.name:
            raise UnsupportedVideo("The file is several videos end to end: join them with FFmpeg.")
        layout = "mono" if sound.codec_context.channels == 1 else "stereo"
        with open_muxer(file, plan.format) as output:
            copies: dict[Stream, Stream] = {picture: _add_picture(output, picture)}
            voice_over = AudioEncoder(output, kind.encoding, _RATE, layout)
            encoded_again = None
            if sound.codec_context.codec.canonical_name in kind.sound_codecs:
                second = copies[sound] = output.add_stream_from_template(sound)
            else:
                encoded_again = AudioEncoder(output, kind.encoding, _RATE, layout)
                second = encoded_again.stream
            subtitles = add_subtitle_stream(output, kind.subtitle_codec)
            _label(voice_over.stream, "English", "eng", Disposition.default | Disposition.dub)
            _label(second, "Original", sound.language or "und", Disposition.original)
            _label(subtitles, "English", "eng", Disposition(0))

            # The sound is decoded by a second reader, which keeps the clock that the words are on.
            decoding = Decoding(windows, plan.limits, plan.track)
            originals = _blocks(_with_silence(decoding.frames()), layout)
            packets = heapq.merge(
                copied_packets(Window.whole(original), source, copies),
                _sound_packets(originals, english_wav, plan, voice_over, encoded_again),
                subtitle_packets(plan.cues, subtitles, kind.subtitle_codec),
                key=lambda packet: (packet.dts or 0) * float(packet.time_base),
            )
            for count, packet in enumerate(packets):
                output.mux_one(packet)
                if not count % _PACKETS_A_STEP:
                    yield None


def _open_picture(file: BinaryIO) -> InputContainer:
    return open_container(Window.whole(file), _MOST_PIXELS)


def _with_silence(frames: Iterable[av.AudioFrame | Gap]) -> Iterator[av.AudioFrame]:
    for frame in frames:
        if isinstance(frame, Gap):
            for left in range(round(frame.seconds * _RATE), 0, -_RATE):
                yield mono_frame(np.zeros(min(left, _RATE), np.float32), _RATE)
        else:
            yield frame


def _add_picture(output: OutputContainer, picture: av.VideoStream) -> Stream:
    copy = output.add_stream_from_template(picture, opaque=True)
    copy.disposition = Disposition.default
    if picture.codec_context.codec.canonical_name == "hevc" and output.format.name != "matroska":
        # Apple's players refuse FFmpeg's default tag.
        copy.codec_context.codec_tag = "hvc1"
    return copy


def _label(stream: Stream, title: str, language: str, disposition: Disposition) -> None:
    # MP4 and MOV have no titles, and players show the handler's name instead.
    stream.metadata.update(title=title, handler_name=title, language=language)
    stream.disposition = disposition


def _sound_packets(
    originals: Iterator[Samples],
    english_wav: BinaryIO,
    plan: Dub,
    voice_over: AudioEncoder,
    encoded_again: AudioEncoder | None,
) -> Packets:
    """Encodes the voice-over, to the end of the original or of the English, whichever is later."""

    def read_english(start: int, stop: int) -> Samples:
        english_wav.seek(2 * (start - plan.english_samples), os.SEEK_END)
        pcm = np.frombuffer(english_wav.read(2 * (stop - start)), "<i2")
        return np.asarray(pcm / 2**15, np.float32)

    ducker, english = Ducker(plan.stretches), played(read_english, plan.stretches)
    voices = _blocks((mono_frame(block, SAMPLE_RATE) for block in english), "mono")
    nothing = np.zeros((0, 1), np.float32)
    for index, (original, voice) in enumerate(zip_longest(originals, voices, fillvalue=nothing)):
        channels = voice_over.stream.codec_context.channels
        mix = np.zeros((max(len(original), len(voice)), channels), np.float32)
        gains = ducker.gains(index * _BLOCK_SAMPLES, len(original), _RATE)
        mix[: len(original)] = original * gains[:, None]
        mix[: len(voice)] += voice
        yield from voice_over.encode(mix)
        if encoded_again and len(original):
            yield from encoded_again.encode(original)
    yield from voice_over.flush()
    if encoded_again:
        yield from encoded_again.flush()


def _blocks(frames: Iterable[av.AudioFrame], layout: str) -> Iterator[Samples]:
    """Turns frames of any kind into blocks of `[samples, channels]`, all whole but the last."""
    fifo = av.AudioFifo()

    def take(count: int) -> Samples:
        frame = cast(av.AudioFrame, fifo.read(count))
        return np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)

    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.format.name, f.layout)):
        # Without this limit, surround folded down to two channels would clip.
        options = {"rematrix_maxval": "1"}
        resampler = av.AudioResampler("flt", layout, _RATE, options=options, threads=1)
        for pooled in chain(pool(alike), [None]):
            for frame in resampler.resample(pooled):
                frame.pts = None
                fifo.write(frame)
            while fifo.samples >= _BLOCK_SAMPLES:
                yield take(_BLOCK_SAMPLES)
    if fifo.samples:
        yield take(fifo.samples)
