"""Which container a dubbed video goes in, and what each one takes."""

import io
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import Disposition

from hibiki_common.formats import OutputFormat, VideoFormat
from hibiki_infer.errors import NoVideoTrack, UnsupportedVideo
from hibiki_infer.publishing.muxing import Encoding, open_muxer


@dataclass(frozen=True)
class ContainerKind:
    encoding: Encoding
    subtitle_codec: str
    # The sound that players expect in it. Any other original is encoded again.
    sound_codecs: frozenset[str]


# FFmpeg's default AAC coder takes three times as long.
_AAC = Encoding("aac", 160_000, {"aac_coder": "fast"})
_OPUS = Encoding("libopus", 128_000, {"compression_level": "5"})
_COMMON = frozenset({"aac", "ac3", "alac", "eac3", "mp3"})
_PCM = frozenset({"pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_f32le"})
_XIPH = frozenset({"opus", "vorbis"})

CONTAINERS: dict[VideoFormat, ContainerKind] = {
    "mp4": ContainerKind(_AAC, "mov_text", _COMMON | {"flac", "opus"}),
    "mov": ContainerKind(_AAC, "mov_text", _COMMON | _PCM),
    "mkv": ContainerKind(_OPUS, "subrip", _COMMON | _PCM | _XIPH | {"dts", "flac", "truehd"}),
    "webm": ContainerKind(_OPUS, "webvtt", _XIPH),
}


def picture_of(container: InputContainer) -> av.VideoStream:
    """Finds the moving picture. A cover or a thumbnail is none."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    pictures = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not pictures:
        raise NoVideoTrack("The recording has no picture, so no video can be made of it.")
    return max(pictures, key=lambda stream: Disposition.default in stream.disposition)


def choose_container(
    source: InputContainer, sound: av.AudioStream, wanted: OutputFormat
) -> VideoFormat:
    """Gives `wanted`, or for `video` the source's own kind, provided that it takes the picture."""
    picture = picture_of(source)
    formats = () if _lacks_times(source, picture) else _by_preference(source, sound)
    fitting = [format for format in formats if _takes(format, picture)]
    for format in fitting:
        if wanted in (format, "video"):
            return format
    codec = picture.codec_context.codec.canonical_name if picture.codec_context else "unknown"
    advice = f"Ask for {' or '.join(fitting)}." if fitting else "Convert the video first."
    target = wanted if fitting else "any video format"
    raise UnsupportedVideo(f"The picture ({codec}) cannot be copied into {target}. {advice}")


def _by_preference(source: InputContainer, sound: av.AudioStream) -> tuple[VideoFormat, ...]:
    if "matroska" in source.format.name:
        # FFmpeg reads both as one format, so a WebM is told by its codecs.
        is_webm = sound.codec_context.codec.canonical_name in _XIPH
        return ("webm", "mkv", "mp4", "mov") if is_webm else ("mkv", "mp4", "mov", "webm")
    if source.metadata.get("major_brand", "").startswith("qt"):
        return "mov", "mp4", "mkv", "webm"
    return "mp4", "mov", "mkv", "webm"


def _lacks_times(source: InputContainer, picture: av.VideoStream) -> bool:
    """Whether its frames are stored out of order, with nothing to say when each is shown."""
    is_avi = source.format.name == "avi" and picture.name in ("h264", "hevc")
    return is_avi and picture.codec_context.has_b_frames


def _takes(format: VideoFormat, picture: av.VideoStream) -> bool:
    """Asks the muxer itself, which refuses some codecs only when it writes its header."""
    try:
        with open_muxer(io.BytesIO(), format) as trial:
            trial.add_stream_from_template(picture, opaque=True)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True
