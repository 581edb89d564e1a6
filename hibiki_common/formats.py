"""The kinds of file that a translation can be given as."""

from collections.abc import Iterable
from typing import Literal, get_args

AudioFormat = Literal["wav", "mp3", "opus", "m4a", "flac"]
VideoFormat = Literal["mp4", "mov", "mkv", "webm"]
FileFormat = Literal[AudioFormat, VideoFormat]
# `video` stands for the video format that suits the recording.
OutputFormat = Literal[FileFormat, "video"]
# The clock of a transcript: the English audio's, or the recording's.
Clock = Literal["translation", "source"]

AUDIO_FORMATS: tuple[AudioFormat, ...] = get_args(AudioFormat)
VIDEO_FORMATS: tuple[VideoFormat, ...] = get_args(VideoFormat)

MEDIA_TYPES: dict[FileFormat, str] = {
    "wav": "audio/wav",
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "m4a": "audio/mp4",
    "flac": "audio/flac",
    "mp4": "video/mp4",
    "mov": "video/quicktime",
    "mkv": "video/matroska",
    "webm": "video/webm",
}
_EXTENSIONS: dict[str, FileFormat] = {name: name for name in MEDIA_TYPES} | {
    "ogg": "opus",
    "m4v": "mp4",
}


def format_named(file_name: str) -> FileFormat | None:
    """The format that a file's extension stands for."""
    _, dot, extension = file_name.rpartition(".")
    return _EXTENSIONS.get(extension.lower()) if dot else None


def video_among[Format: OutputFormat](formats: Iterable[Format]) -> Format | None:
    return next((format for format in formats if format not in AUDIO_FORMATS), None)
