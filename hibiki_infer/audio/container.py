"""Opens a recording by its content, and lets FFmpeg reach nothing but those bytes."""

import math
import os
from typing import cast

import av
from av.container import InputContainer
from av.stream import Disposition

from hibiki_infer.audio.parts import Window, after_whole_boxes, before_zeros, looks_like_media
from hibiki_infer.errors import DamagedAudio, NoAudioTrack, NotAudio, UnsupportedAudio

# Only formats that hold their own media. Playlists (concat, hls, dash) name other files and URLs.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dhav,dsf,dss,dts,dtshd,dv,eac3,flac,flv,gxf,iff,ircam,"
    "ivr,live_flv,loas,lxf,matroska,mlp,mmf,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nsv,nut,"
    "ogg,oma,osq,qcp,qoa,rm,shn,sox,spdif,swf,tak,truehd,tta,voc,vqf,w64,wav,wsd,wtv,wv,xwma"
)
# These have no timestamps, so FFmpeg counts time as if nothing were ever missing.
UNTIMED_FORMATS = {"aac", "ac3", "amr", "dts", "eac3", "loas", "mp3"}
# In these, FFmpeg must search for each frame, and whatever follows a frame comes stuck to it.
PARSED_FORMATS = {"flac", *UNTIMED_FORMATS}
_LARGEST_FRAME_BYTES = 1 << 16
_MOST_CHANNELS = 512
_LOWEST_BIT_RATE = 2_000
_CONTAINER_OPTIONS = {"protocol_whitelist": "none", "format_whitelist": _FORMATS}
_MOST_WAV_HEADER_SEEKS = 2_000
_ASIDES = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions
# A later start than any codec's delay explains.
_LATE_START_SECONDS = 1


class _WavWindow(Window):
    """Ends where a long run of empty chunks is met.

    FFmpeg takes the zeros after a preallocated WAV for chunks, and seeks for every 8 bytes.
    """

    seeks_left: float = _MOST_WAV_HEADER_SEEKS

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.seeks_left -= 1
        if not self.seeks_left:
            self.size = self.tell()
        return super().seek(offset, whence)


def open_container(window: Window, max_pixels: int = 1) -> InputContainer:
    """Opens one recording, or raises the `InputError` that says why it cannot be.

    FFmpeg decodes every cover and a video's first frames, to describe them, up to `max_pixels`.
    """
    options = {"max_pixels": str(max_pixels)}
    head = window.at(0, 12)
    content = (_WavWindow if head.endswith(b"WAVE") else Window)(window.file, window.extent)
    try:
        container = av.open(content, "r", options=options, container_options=_CONTAINER_OPTIONS)
    except av.error.PatchWelcomeError as error:
        big_endian = head.startswith(b"RIFX")
        kind = "A big-endian WAV with an extended header" if big_endian else "This kind of file"
        raise UnsupportedAudio(f"{kind} is not supported: convert it to FLAC.") from error
    except av.FFmpegError as error:
        if not looks_like_media(window):
            raise NotAudio("The file is not audio or video in a supported format.") from error
        end, cut_box = after_whole_boxes(window)
        # FFmpeg refuses all of a fragmented MP4 whose recorder died in a fragment's header.
        if head[4:8] == b"ftyp" and cut_box == b"moof":
            return open_container(window.slice(0, end), max_pixels)
        raise DamagedAudio("The recording is damaged or incomplete.") from error
    finally:
        if isinstance(content, _WavWindow):
            content.seeks_left = math.inf
    if format_name(container) in PARSED_FORMATS:
        # Any amount of padding would be held in memory as a part of the last frame.
        content.size = min(content.size, before_zeros(window) + _LARGEST_FRAME_BYTES)
    return container


def format_name(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def is_aside(stream: av.AudioStream) -> bool:
    """Whether a track is flagged as commentary or as a description of the picture."""
    return bool(stream.disposition & _ASIDES)


def tracks_by_preference(container: InputContainer) -> list[int]:
    """Numbers the audio tracks that can be decoded: the default one first, and asides last."""
    streams = container.streams.audio
    if not streams:
        raise NoAudioTrack("The file has no audio track.")
    readable = [track for track, stream in enumerate(streams) if stream.codec_context]
    if not readable:
        raise UnsupportedAudio("The audio track is in a codec that is not supported.")
    return sorted(
        readable,
        key=lambda t: (is_aside(streams[t]), Disposition.default not in streams[t].disposition),
    )


def header_seconds(container: InputContainer, stream: av.AudioStream) -> float | None:
    """The length of a track as the header gives it, or as FFmpeg guesses it."""
    if hides_its_start(container) and container.bit_rate < _LOWEST_BIT_RATE:
        return None
    if stream.duration and stream.time_base:
        seconds = float(stream.duration * stream.time_base)
    elif container.duration and len(container.streams) == 1:
        seconds = container.duration / av.time_base
    else:
        return None
    # Some headers give the time of the end, on a clock that may start anywhere.
    start = (container.start_time or 0) / av.time_base
    from_timestamps = container.duration_estimation_method == "pts"
    return (
        seconds - start
        if _LATE_START_SECONDS < start < seconds and not from_timestamps
        else seconds
    )


def length_is_guessed(container: InputContainer) -> bool:
    return container.duration_estimation_method in ("bitrate", None) or hides_its_start(container)


def hides_its_start(container: InputContainer) -> bool:
    """Whether FFmpeg times the first page from 0, though the clock may start anywhere."""
    streams = container.streams.audio
    return format_name(container) == "ogg" and all(stream.name != "opus" for stream in streams)


def decoder_of(stream: av.AudioStream, window: Window) -> av.AudioCodecContext:
    """Gives a track's decoder. FFmpeg's own takes a big-endian WAV for a little-endian one."""
    guessed = stream.codec_context
    if guessed.channels > _MOST_CHANNELS:
        raise UnsupportedAudio(f"More than {_MOST_CHANNELS} channels are not supported.")
    if not (window.at(0, 4) == b"RIFX" and guessed.name.endswith("le")):
        return guessed
    name = guessed.name.removesuffix("le") + "be"
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    decoder.sample_rate, decoder.layout = guessed.sample_rate, guessed.layout
    return decoder
