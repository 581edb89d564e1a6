from pathlib import Path
from typing import Annotated

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)
from pydantic_settings import NoDecode

from hibiki_common.languages import parse_languages
from hibiki_jobs.settings import Settings


class WorkerSettings(Settings):
    model_name: str | None = Field(default=None, pattern=r"^\S+$")
    languages: Annotated[tuple[str, ...] | None, NoDecode] = None
    default_worker: bool = False
    greedy: bool = False
    max_jobs: PositiveInt | None = None
    max_live_sessions: NonNegativeInt | None = None
    max_scratch_bytes: PositiveInt | None = None

    drain_seconds: NonNegativeFloat = 60
    piece_delay_seconds: NonNegativeFloat = 5
    stall_seconds: PositiveFloat = 120
    storage_patience_seconds: NonNegativeFloat = 120

    log_file: Path | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(default=0, ge=0, le=65_535)
    metrics_address: str | None = None

    def is_greedy(self, greedy: bool | None, temperature: float | None) -> bool:
        """What a caller asked for wins over the worker's default."""
        return self.greedy and temperature is None if greedy is None else greedy

    @field_validator("languages", mode="before")
    @classmethod
    def _split_languages(cls, value: object) -> object:
        return parse_languages(value) if isinstance(value, str) else value
