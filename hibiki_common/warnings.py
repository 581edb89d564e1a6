"""What a user should know about a translation that was made all the same."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TranslationWarning:
    """A doubt about the source from `start` to `end`, in seconds. Branch on `code`."""

    code: str
    message: str
    start: float
    end: float


def clock(seconds: float) -> str:
    """Writes a time as a player shows it: 1:05 or 2:01:05."""
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
