"""The API's own settings. docs/api.md explains each."""

from io import StringIO
from pathlib import Path
from typing import Self

from dotenv import dotenv_values
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, model_validator

from hibiki_api.auth.keys import Keyring
from hibiki_jobs.addresses import AddressPolicy
from hibiki_jobs.downloading import DOWNLOAD_SECONDS, FIRST_RETRY_SECONDS
from hibiki_jobs.settings import Settings


class ApiSettings(Settings):
    api_keys: SecretStr = SecretStr("")
    operator_keys: SecretStr = SecretStr("")
    # Where the keys are read from, again and again, unless the two settings above have them.
    env_file: Path | None = None
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s?#]+$")
    link_seconds: PositiveInt = 3_600
    idle_seconds: PositiveFloat = 60
    shutdown_seconds: PositiveInt = 20

    live_idle_seconds: PositiveFloat = 60
    live_max_seconds: PositiveFloat = 86_400
    live_buffer_seconds: float = Field(default=300, ge=2)
    live_timeout_seconds: float = Field(default=3, ge=1)
    live_patience_seconds: PositiveFloat = 30

    webhook_allowed_hosts: str = ""
    webhook_allow_public: bool = True
    webhook_retry_seconds: PositiveFloat = 5
    webhook_timeout_seconds: PositiveFloat = 15

    download_allowed_hosts: str = ""
    download_allow_public: bool = True
    download_retry_seconds: PositiveFloat = FIRST_RETRY_SECONDS
    download_seconds: PositiveFloat = DOWNLOAD_SECONDS

    def keyring(self) -> Keyring:
        """The keys as they stand now."""
        text = self.env_file.read_text("utf-8-sig") if self.env_file else ""
        in_file = dotenv_values(stream=StringIO(text), interpolate=False)
        return Keyring(
            self.api_keys.get_secret_value() or in_file.get("HIBIKI_API_KEYS") or "",
            self.operator_keys.get_secret_value() or in_file.get("HIBIKI_OPERATOR_KEYS") or "",
        )

    def webhook_policy(self) -> AddressPolicy:
        return AddressPolicy(
            _listed(self.webhook_allowed_hosts), allow_public=self.webhook_allow_public
        )

    def download_policy(self) -> AddressPolicy:
        return AddressPolicy(
            _listed(self.download_allowed_hosts),
            allow_public=self.download_allow_public,
            variable="HIBIKI_DOWNLOAD_ALLOWED_HOSTS",
        )

    @model_validator(mode="after")
    def _keys_are_well_formed(self) -> Self:
        self.keyring()
        return self


def _listed(hosts: str) -> list[str]:
    return hosts.replace(",", " ").split()
