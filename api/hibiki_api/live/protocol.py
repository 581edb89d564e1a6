"""The documents and events of OpenAI's realtime translation protocol."""

import binascii
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter

from hibiki_api.jobs.forms import Language, Name, Seed, Temperature
from hibiki_common.languages import primary_language
from hibiki_common.warnings import TranslationWarning
from hibiki_jobs.live.messages import SAMPLE_RATE
from hibiki_jobs.record import new_id

# OpenAI takes up to 15 MiB of base64 in one event.
MAX_EVENT_BYTES = 16 << 20


def _english(language: str) -> str:
    if primary_language(language) not in ("en", "eng", "english"):
        raise ValueError(f"Hibiki translates into English only, not into {language!r}")
    return "en"


def _from_base64(text: Any) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except (TypeError, ValueError):
        raise ValueError("It must be base64 of PCM16 at 24 kHz, mono") from None


class SessionQuery(BaseModel):
    """The WebSocket's query. All but `model` are ours, and mean what a job's fields do."""

    model: Name | None = None
    source_lang: Language | None = None
    greedy: bool | None = None
    seed: Seed | None = None
    temperature: Temperature | None = None


class OutputConfig(BaseModel):
    language: Annotated[str, Field(max_length=35), AfterValidator(_english)] | None = "en"


class AudioRequest(BaseModel):
    """`input` is accepted and ignored: there is no noise reduction, and no source transcript."""

    output: OutputConfig | None = None


class InputConfig(BaseModel):
    noise_reduction: None = None
    transcription: None = None


class AudioConfig(BaseModel):
    input: InputConfig = InputConfig()
    output: OutputConfig = OutputConfig()


class SessionChange(BaseModel):
    audio: AudioRequest | None = None


class SessionRequest(SessionChange):
    model: str = Field(max_length=255, description="A name that is not ours means the default.")


class SessionDocument(BaseModel):
    id: str
    type: Literal["translation"] = "translation"
    model: str
    expires_at: int
    audio: AudioConfig = AudioConfig()


class SecretLifetime(BaseModel):
    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(default=600, ge=10, le=7200)


class ClientSecretRequest(BaseModel):
    session: SessionRequest
    expires_after: SecretLifetime = SecretLifetime()


class ClientSecret(BaseModel):
    value: str = Field(description="Opens live sessions until `expires_at`, and does nothing else.")
    expires_at: int
    session: SessionDocument


class ClientEvent(BaseModel):
    event_id: str | None = Field(default=None, max_length=512)


class UpdateSession(ClientEvent):
    type: Literal["session.update"]
    session: SessionChange


class AppendAudio(ClientEvent):
    type: Literal["session.input_audio_buffer.append"]
    audio: Annotated[bytes, BeforeValidator(_from_base64)]


class CloseSession(ClientEvent):
    type: Literal["session.close"]


CLIENT_EVENTS: TypeAdapter[UpdateSession | AppendAudio | CloseSession] = TypeAdapter(
    Annotated[UpdateSession | AppendAudio | CloseSession, Field(discriminator="type")]
)


class ServerEvent(BaseModel):
    event_id: str = Field(default_factory=lambda: new_id("event"))


class SessionEvent(ServerEvent):
    type: Literal["session.created", "session.updated"]
    session: SessionDocument


class AudioDelta(ServerEvent):
    type: Literal["session.output_audio.delta"] = "session.output_audio.delta"
    delta: str
    elapsed_ms: int
    format: Literal["pcm16"] = "pcm16"
    sample_rate: int = SAMPLE_RATE
    channels: int = 1


class TranscriptDelta(ServerEvent):
    type: Literal["session.output_transcript.delta"] = "session.output_transcript.delta"
    delta: str
    elapsed_ms: int


class WarningEvent(ServerEvent):
    """Our own. It is no `error`, because OpenAI's client raises those that nobody handles."""

    type: Literal["session.warning"] = "session.warning"
    warning: TranslationWarning


class SessionClosed(ServerEvent):
    type: Literal["session.closed"] = "session.closed"


class ErrorDetails(BaseModel):
    type: Literal["invalid_request_error", "server_error"] = "invalid_request_error"
    code: str
    message: str
    param: str | None = None
    # Of the client's event that caused it.
    event_id: str | None = None


class ErrorEvent(ServerEvent):
    type: Literal["error"] = "error"
    error: ErrorDetails
