"""A job's words as text, subtitles or JSON."""

from pydantic_core import to_json

from hibiki_api.http.problems import Problem
from hibiki_api.schemas import TranscriptFormat
from hibiki_common.formats import Clock
from hibiki_common.tokens import TokensDocument
from hibiki_common.words import on_source_clock
from hibiki_infer.paragraphs import to_paragraphs
from hibiki_infer.subtitles import to_srt, to_vtt

_PLAIN_TEXT = "text/plain; charset=utf-8"
MEDIA_TYPES: dict[TranscriptFormat, str] = {
    "txt": _PLAIN_TEXT,
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
    "json": "application/json",
    "paragraphs": _PLAIN_TEXT,
}


def render(
    tokens: TokensDocument, format: TranscriptFormat, timeline: Clock = "translation"
) -> bytes:
    words = tokens.words
    if timeline == "source" or format == "paragraphs":
        try:
            words = on_source_clock(words)
        except ValueError:
            raise Problem("no_source_times") from None
    match format:
        case "txt":
            text = f"{tokens.text}\n" if tokens.text else ""
        case "srt":
            text = to_srt(words)
        case "vtt":
            text = to_vtt(words)
        case "json":
            return to_json({"text": tokens.text, "words": words})
        case "paragraphs":
            text = to_paragraphs(words)
    return text.encode()
