"""The job record. Times are Unix seconds on Redis's clock."""

import secrets
import zlib
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from hibiki_common.channels import ChannelMode
from hibiki_common.formats import FileFormat, OutputFormat
from hibiki_common.warnings import TranslationWarning
from hibiki_common.words import Word
from hibiki_jobs.formats import Since

FORMAT_VERSION = 1
MAX_PRIORITY = 100
# A longer transcript is only in the tokens file, so that records stay small.
MAX_INLINE_TEXT = 2_000

Status = Literal["queued", "processing", "succeeded", "failed", "canceled"]


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


class Record(BaseModel):
    """A document that is kept in Redis or in storage.

    Unknown fields are ignored, so that two releases can share a Redis during an upgrade.
    """

    model_config = ConfigDict(frozen=True)


class InputRecord(Record):
    key: str
    filename: str | None = None
    bytes: int
    # Of the part that is to be translated. None when the file's header does not say.
    duration: float | None = None
    # Where it came from, fit to be shown.
    url: str | None = None
    # The whole URL, which may hold a secret. It is set only until the recording is in storage.
    download_url: Annotated[str | None, Since(2)] = Field(default=None, repr=False)


class Options(Record):
    source_lang: str | None = None
    model: str | None = None
    # None leaves it to the worker's HIBIKI_GREEDY.
    greedy: bool | None = None
    seed: int | None = None
    temperature: float | None = None
    priority: int = Field(default=0, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    track: Annotated[int | None, Since(2)] = None
    channels: Annotated[ChannelMode, Since(2)] = "auto"
    start: Annotated[float | None, Since(2)] = None
    end: Annotated[float | None, Since(2)] = None
    # What to make besides the WAV.
    outputs: Annotated[tuple[OutputFormat, ...], Since(2)] = ()


class Submission(Record):
    """What an app asked for. It changes only once, when its recording has been downloaded."""

    version: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: new_id("job"))
    app: str = Field(pattern="^[^:]+$")
    input: InputRecord
    options: Options = Options()
    metadata: JsonValue = None
    webhook_url: str | None = None
    # How the app reached the API, for the links in its webhook.
    base_url: str | None = None
    # The failed or canceled job that this one tries again.
    retry_of: str | None = None

    @property
    def default_seed(self) -> int:
        """The seed if the app gave none. It comes from the id, so every attempt has the same."""
        return zlib.crc32(self.id.encode())

    def again(self, input_key: str) -> "Submission":
        """The submission that retries this one, with its recording under another key."""
        same = {name: getattr(self, name) for name in Submission.model_fields.keys() - {"id"}}
        audio = self.input.model_copy(update={"key": input_key})
        return Submission.model_validate(same | {"input": audio, "retry_of": self.id})


class WordChange(Record):
    """Keep the first `kept` of the words so far, then append `words`."""

    kept: int
    words: tuple[Word, ...] = ()


class CodesFile(Record):
    """The JSON object at `Output.codes_key`: a list of codebook entries for each frame."""

    version: int = FORMAT_VERSION
    frame_rate: float
    codes: list[list[int]]


class FileRecord(Record):
    """One of the files that a job's `outputs` asked for."""

    format: FileFormat
    key: str
    bytes: int


class OutputRecord(Record):
    # None when it is longer than MAX_INLINE_TEXT.
    text: str | None
    duration: float
    source_duration: float
    finish_reason: str
    audio_key: str
    audio_bytes: int
    tokens_key: str
    codes_key: str
    files: tuple[FileRecord, ...] = ()

    @property
    def keys(self) -> list[str]:
        return [self.audio_key, self.tokens_key, self.codes_key, *(file.key for file in self.files)]


class ErrorRecord(Record):
    code: str
    message: str


class JobOutcome(Record):
    """How a job ended: with an output or with an error."""

    output: OutputRecord | None = None
    error: ErrorRecord | None = None
    warnings: tuple[TranslationWarning, ...] = ()
    metrics: dict[str, float] = Field(default_factory=dict)


class WebhookRecord(Record):
    status: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    last_attempt_at: float | None = None
    response_status: int | None = None
    error: str | None = None


class JobRecord(Submission, JobOutcome):
    status: Status
    progress: float = 0
    # 1 is next. None unless queued.
    queue_position: int | None = None
    attempts: int = 0
    # How many workers died while they held it.
    deaths: int = 0
    # The model that ran it, and where.
    model: str | None = None
    worker: str | None = None
    created_at: float
    # The first claim and the latest.
    started_at: float | None = None
    claimed_at: float | None = None
    # All its time in the queue, up to the latest claim.
    queue_seconds: float = 0
    # The temporary disk space that a worker must have for it.
    scratch_bytes: int = 0
    completed_at: float | None = None
    expires_at: float | None = None
    # None without a webhook_url.
    webhook: WebhookRecord | None = None

    @property
    def ended(self) -> bool:
        return self.completed_at is not None

    @property
    def earlier_attempt_seconds(self) -> float:
        """How long workers held it before the latest claim."""
        return max((self.claimed_at or 0) - self.created_at - self.queue_seconds, 0)
