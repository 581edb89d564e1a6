"""Makes the files that a job's `outputs` ask for, besides its WAV."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from tempfile import TemporaryFile
from threading import Event
from typing import IO, BinaryIO, NamedTuple

from hibiki_common.formats import FileFormat, OutputFormat
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio.limits import Limits
from hibiki_infer.errors import InputError
from hibiki_infer.publishing.video import video_format
from hibiki_infer.result import Translation

# A job that has been translated is within its own limits, which may be above the default ones.
_ALREADY_CHECKED = Limits(max_bytes=sys.maxsize)


class Rendered(NamedTuple):
    files: dict[FileFormat, IO[bytes]]
    warnings: list[TranslationWarning]


def render_outputs(
    result: Translation,
    source: BinaryIO,
    outputs: Iterable[OutputFormat],
    cancel: Event,
    scratch: ExitStack,
) -> Rendered:
    """Writes each to a file with no name, which `scratch` closes.

    A picture that turns out to be damaged costs the job its video, and not its translation.
    """
    rendered = Rendered({}, [])
    for wanted in outputs:
        file = scratch.enter_context(TemporaryFile())  # noqa: SIM115
        try:
            format = video_format(source, limits=_ALREADY_CHECKED) if wanted == "video" else wanted
            result.write(file, format, original=source, cancel=cancel)
            rendered.files[format] = file
        except InputError as error:
            message = f"No video could be made. {error}"
            warning = TranslationWarning("no_video", message, 0, result.source_duration)
            rendered.warnings.append(warning)
    return rendered
