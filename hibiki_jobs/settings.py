"""The settings that the API and the workers share. Each of them adds its own in a subclass."""

from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from redis import ConnectionPool

from hibiki_common.limits import GIB, MAX_AUDIO_SECONDS, MAX_UPLOAD_BYTES


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="HIBIKI_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    redis_url: SecretStr = SecretStr("redis://127.0.0.1:6379/0")
    storage_url: str = Field(default="", validate_default=True)
    s3_public_url: str | None = None
    storage_timeout_seconds: PositiveFloat = 30
    storage_disk: Path | None = None
    disk_reserve_bytes: NonNegativeInt | None = None

    max_audio_seconds: PositiveFloat = MAX_AUDIO_SECONDS
    # Objects are written with one PUT, which S3 caps at 5 GiB.
    max_upload_bytes: int = Field(default=MAX_UPLOAD_BYTES, gt=0, le=5 * GIB)
    max_queued_jobs: PositiveInt = 100_000

    retention_seconds: PositiveFloat = 7 * 86_400
    orphan_seconds: PositiveFloat = 6 * 3_600
    lease_seconds: PositiveFloat = 15

    log_level: str = Field(default="info", pattern="(?i)^(debug|info|warning|error)$")

    @classmethod
    def with_flags(cls, **flags: Any) -> Self:
        """A flag that was given wins over its variable."""
        return cls(**{name: value for name, value in flags.items() if value is not None})

    @property
    def renewal_seconds(self) -> float:
        """How often leases are renewed and swept: four renewals in a row may go missing."""
        return self.lease_seconds / 5

    @field_validator("redis_url")
    @classmethod
    def _is_redis_url(cls, url: SecretStr) -> SecretStr:
        if urlsplit(url.get_secret_value()).scheme not in ("redis", "rediss", "unix"):
            raise ValueError("HIBIKI_REDIS_URL must start with redis://, rediss:// or unix://")
        try:
            ConnectionPool.from_url(url.get_secret_value()).make_connection()
        except TypeError as error:
            raise ValueError(f"HIBIKI_REDIS_URL has an unknown option: {error}") from None
        return url

    @field_validator("storage_url")
    @classmethod
    def _is_storage_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if not (url.startswith("file:///") or (parts.scheme == "s3" and parts.netloc)):
            raise ValueError("set HIBIKI_STORAGE_URL to s3://bucket/prefix or file:///folder")
        return url
