"""How long and how large a recording may be."""

from dataclasses import dataclass
from datetime import timedelta

from hibiki_common.limits import MAX_AUDIO_SECONDS, MAX_UPLOAD_BYTES
from hibiki_infer.errors import TooLarge, TooLong


@dataclass(frozen=True)
class Limits:
    max_seconds: float = MAX_AUDIO_SECONDS
    max_bytes: int = MAX_UPLOAD_BYTES

    def check_seconds(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            limit = timedelta(seconds=self.max_seconds)
            raise TooLong(f"The recording is too long: the limit is {limit} (h:mm:ss).")

    def check_bytes(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLarge(
                f"The file is too large: {size:,} bytes, and the limit is {self.max_bytes:,}."
            )


DEFAULT_LIMITS = Limits()
