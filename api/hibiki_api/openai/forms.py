"""What OpenAI's clients send."""

from typing import Literal

from pydantic import Field, field_validator

from hibiki_api.http.fields import File, StrictForm
from hibiki_api.jobs.forms import Channels, Language, Name, Temperature, Track


class TranslationForm(StrictForm):
    """OpenAI's fields, and a job's `track` and `channels`."""

    file: File
    model: Name | None = Field(
        default=None, description="A name that is not ours means the default."
    )
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    temperature: Temperature | None = Field(default=None, description="0 is greedy.")
    prompt: str | None = Field(default=None, description="Ignored: the model takes no prompt.")
    language: Language | None = Field(
        default=None, description="A job's `source_lang`. `en` and `auto` name no source."
    )
    stream: bool = Field(default=False, description="Only `false`. A job's events stream words.")
    track: Track = None
    channels: Channels = "auto"

    @field_validator("language")
    @classmethod
    def _names_the_source(cls, language: str | None) -> str | None:
        # Callers write `en` for the language that they want back.
        return None if language in ("en", "english", "auto") else language

    @field_validator("stream")
    @classmethod
    def _does_not_stream(cls, stream: bool) -> bool:
        if stream:
            raise ValueError("This route cannot stream. Follow the events of POST /v1/jobs")
        return stream
