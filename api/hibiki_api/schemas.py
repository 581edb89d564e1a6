"""The documents that the API answers with. The Python client reads them with the same classes."""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from hibiki_common.channels import ChannelMode
from hibiki_common.formats import FileFormat, OutputFormat
from hibiki_common.warnings import TranslationWarning
from hibiki_common.words import Word

Status = Literal["queued", "processing", "succeeded", "failed", "canceled"]
TranscriptFormat = Literal["txt", "srt", "vtt", "json", "paragraphs"]


class Input(BaseModel):
    filename: str | None
    url: str | None = Field(default=None, description="Without its query.")
    size: int = Field(description="Bytes. 0 until a URL has been downloaded.")
    duration: float | None = Field(description="Seconds to translate, if known yet.")
    track: int | None = None
    channels: ChannelMode = "auto"
    start: float | None = None
    end: float | None = None
    source_lang: str | None
    greedy: bool | None
    seed: int | None
    temperature: float | None
    outputs: list[OutputFormat] = []


class OutputFile(BaseModel):
    format: FileFormat
    size: int = Field(description="Bytes.")


class Output(BaseModel):
    text: str | None = Field(description="The English text. A list leaves out long ones.")
    duration: float = Field(description="Seconds of English audio.")
    finish_reason: str
    files: list[OutputFile] = Field(default=[], description="What was made of `outputs`.")


class JobError(BaseModel):
    code: str
    message: str


class Webhook(BaseModel):
    url: str
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    last_attempt_at: datetime | None
    response_status: int | None
    error: str | None


class Urls(BaseModel):
    """A job's links. Those of its results appear on success, need no key, and expire."""

    self: str
    events: str
    cancel: str
    audio: str | None = None
    tokens: str | None = None
    codes: str | None = None
    transcript: str | None = None
    srt: str | None = None
    vtt: str | None = None
    source_srt: str | None = None
    source_vtt: str | None = None
    paragraphs: str | None = None
    mp3: str | None = None
    opus: str | None = None
    m4a: str | None = None
    flac: str | None = None
    video: str | None = None


class Job(BaseModel):
    id: str
    app: str | None = Field(default=None, description="The name of the key that made it.")
    status: Status = Field(description="`succeeded`, `failed` and `canceled` never change.")
    progress: float = Field(description="From 0 to 1.")
    queue_position: int | None = Field(description="While queued: 1 is next for its model.")
    attempts: int = Field(description="Claims by workers: 1, or 2 after a takeover.")
    worker: str | None = Field(default=None, description="For operators: where it runs or ran.")
    retry_of: str | None = Field(default=None, description="The job that this one tries again.")
    redacted: bool = Field(
        default=False,
        description="An operator gets another app's job without its text, links and webhook.",
    )
    priority: int
    model: str | None = Field(description="The model that ran, or else the one asked for.")
    created_at: datetime
    started_at: datetime | None
    completed_at: datetime | None
    expires_at: datetime | None = Field(description="When the ended job will be erased.")
    input: Input
    output: Output | None
    warnings: list[TranslationWarning]
    error: JobError | None
    metrics: dict[str, float] = Field(description="Seconds by stage.")
    metadata: dict[str, Any]
    webhook: Webhook | None
    urls: Urls

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "processing")


class JobPage(BaseModel):
    data: list[Job] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="The `cursor` of the next page, if there is one.")


class WebhookEvent(BaseModel):
    type: Literal["job.succeeded", "job.failed", "job.canceled"]
    timestamp: datetime
    data: Job


class WebhookSecret(BaseModel):
    secret: str = Field(description="This app's own, for any Standard Webhooks library.")


class Transcript(BaseModel):
    text: str
    words: list[Word]


class Codes(BaseModel):
    version: int
    frame_rate: float
    codes: list[list[int]] = Field(description="Mimi's, by frame. Inserted silence is -1.")


class JobProgress(BaseModel):
    """The data of a `progress` event."""

    progress: float
    queue_position: int | None


class Words(BaseModel):
    """The data of a `words` event: append them to those already received."""

    words: list[Word]


class Reset(BaseModel):
    """The data of a `reset` event: forget every word received so far."""


# The name of each of a job's server-sent events, and what its data is.
EVENTS: dict[str, type[Job | JobProgress | Words | Reset]] = {
    "status": Job,
    "progress": JobProgress,
    "words": Words,
    "reset": Reset,
}


class Upload(BaseModel):
    id: str = Field(description="Pass it as a job's `upload_id`.")
    url: str = Field(description="POST a multipart form here, without a key.")
    fields: dict[str, str] = Field(description="The form's first fields. `file` comes last.")
    put_url: str | None = Field(
        default=None,
        description="Or PUT exactly `max_bytes` here. It needs a `size`, and storage in a bucket.",
    )
    max_bytes: int
    expires_at: datetime


class Model(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = Field(default=0, description="Always 0. OpenAI's clients require it.")
    owned_by: str = "hibiki"
    languages: list[str]
    workers: int = Field(description="Live workers. With none, jobs wait.")


class ModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[Model]


class Worker(BaseModel):
    id: str
    host: str
    version: str
    model: str
    languages: list[str]
    device: str | None
    precision: str | None
    state: Literal["ready", "draining", "unhealthy", "dead"]
    drained: bool = Field(default=False, description="An operator told it to take no new work.")
    problem: str | None
    jobs: int
    max_jobs: int
    rows: int
    max_rows: int
    speed: float | None = Field(description="Seconds of audio translated in a busy second, lately.")
    live_sessions: int = 0
    max_live_sessions: int = 0
    live_delay: float | None = Field(
        default=None, description="Seconds from a live frame's arrival until its English leaves."
    )
    metrics_address: str | None
    started_at: datetime
    last_seen: datetime


class AppQueue(BaseModel):
    app: str
    queued: int
    processing: int
    oldest_age_seconds: float = Field(description="Of its queued jobs.")


class Queue(BaseModel):
    queued: int
    processing: int
    queued_audio_seconds: float
    oldest_age_seconds: float
    speed: float = Field(description="The sum of the ready workers' speeds.")
    backlog_seconds: float | None = Field(
        description="How long the queue will take. Null if no measured worker can take some of it."
    )
    apps: list[AppQueue] = Field(default=[], description="Each app that has unfinished jobs.")


class Fleet(BaseModel):
    workers: list[Worker]
    queue: Queue


class UsageDay(BaseModel):
    date: date
    app: str
    jobs: int = Field(description="Jobs accepted that day, however they ended.")
    audio_seconds: float = Field(description="In jobs that succeeded that day, and live sessions.")
    live_sessions: int = Field(description="Sessions that began that day.")
    live_seconds: float = Field(description="The part of `audio_seconds` that was live.")


class Usage(BaseModel):
    data: list[UsageDay] = Field(description="Oldest first. A day with no use is left out.")


class FieldError(BaseModel):
    field: str
    message: str


class OpenAiError(BaseModel):
    """A problem once more, in the shape that OpenAI's clients read."""

    message: str
    type: str
    code: str
    param: str | None = None


class ProblemDocument(BaseModel):
    """An error, as RFC 9457 specifies."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.")
    detail: str
    message: str = Field(description="The same as `detail`.")
    errors: list[FieldError] | None = None
    error: OpenAiError | None = None
