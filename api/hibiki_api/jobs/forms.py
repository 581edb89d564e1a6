"""What callers send to make a job."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator
from pydantic_core import from_json, to_json

from hibiki_api.http.fields import BINARY, File, StrictForm
from hibiki_common.channels import ChannelMode
from hibiki_common.formats import AUDIO_FORMATS, OutputFormat
from hibiki_common.languages import primary_language
from hibiki_jobs.record import MAX_PRIORITY

MAX_METADATA_BYTES = 4096
_MAX_METADATA_DEPTH = 16


def parse_metadata(value: Any) -> Any:
    """Checks the caller's own object, which a form carries as JSON text."""
    if isinstance(value, str):
        value = from_json(value)
    if _depth(value) > _MAX_METADATA_DEPTH:
        raise ValueError(f"It is nested more than {_MAX_METADATA_DEPTH} deep")
    if not isinstance(value, dict):
        raise ValueError("It must be a JSON object")
    encoded = to_json(value)
    if len(encoded) > MAX_METADATA_BYTES:
        raise ValueError(f"It is over {MAX_METADATA_BYTES} bytes of JSON")
    # NaN, and numbers so large that they were read as infinite, have no JSON form.
    return from_json(encoded, allow_inf_nan=False)


def _depth(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _listed(value: Any) -> Any:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


def _outputs(formats: tuple[OutputFormat, ...]) -> tuple[OutputFormat, ...]:
    """Leaves out repeats, and the WAV that every job has."""
    extra = tuple(sorted(set(formats) - {"wav"}))
    if sum(format not in AUDIO_FORMATS for format in extra) > 1:
        raise ValueError("It can name only one kind of video")
    return extra


Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Outputs = Annotated[tuple[OutputFormat, ...], BeforeValidator(_listed), AfterValidator(_outputs)]
Language = Annotated[str, Field(max_length=35), AfterValidator(primary_language)]
Temperature = Annotated[float, Field(ge=0, le=2)]
Track = Annotated[
    int | None, Field(ge=0, le=1000, description="Which audio track to translate, from 0.")
]
Channels = Annotated[
    ChannelMode,
    Field(description="`auto` translates channels separately if different speakers are on them."),
]
Seed = Annotated[int, Field(ge=-(2**63), lt=2**64)]
Name = Annotated[str, Field(max_length=255)]


class JobFields(StrictForm):
    """A job's fields. As JSON, they need an `upload_id` or a `url`."""

    upload_id: Name | None = Field(
        default=None, description="From `POST /v1/uploads`, in place of `file`."
    )
    url: str | None = Field(
        default=None, max_length=8192, description="To download, in place of `file`."
    )
    filename: Name | None = Field(default=None, description="Names the downloads.")
    source_lang: Language | None = Field(
        default=None,
        description="Picks the workers. The model detects the language by itself.",
        examples=["fr", "pt-BR"],
    )
    model: Name | None = Field(default=None, description="One of `GET /v1/models`.")
    greedy: bool | None = Field(default=None, description="Always take the likeliest token.")
    seed: Seed | None = Field(default=None, description="Makes sampling repeatable.")
    temperature: Temperature | None = Field(default=None, description="The model's own by default.")
    track: Track = None
    channels: Channels = "auto"
    start: Seconds | None = Field(default=None, description="Translate from this second.")
    end: Seconds | None = Field(default=None, description="Translate up to this second.")
    outputs: Outputs = Field(
        default=(),
        description="What to make besides the WAV, as a list or with commas between. "
        "`video` is the recording dubbed, in a format that suits its picture.",
    )
    priority: int = Field(
        default=0,
        ge=-MAX_PRIORITY,
        le=MAX_PRIORITY,
        description="Higher is sooner, among your own jobs.",
    )
    webhook_url: str | None = Field(
        default=None, max_length=2048, description="Called when the job ends."
    )
    metadata: Annotated[dict[str, Any], BeforeValidator(parse_metadata)] = Field(
        default={}, description=f"Your own JSON object, of up to {MAX_METADATA_BYTES} bytes."
    )

    @field_validator("end")
    @classmethod
    def _follows_start(cls, end: float | None, info: ValidationInfo) -> float | None:
        if end is not None and end <= (info.data.get("start") or 0):
            raise ValueError("It must be later than start")
        return end


class JobForm(JobFields):
    file: Annotated[File | None, BINARY] = None
