"""What each of the doctor's checks gives."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """One line of `hibiki doctor`. A worker runs despite a warning, and not despite a failure."""

    verdict: Literal["ok", "skip", "warn", "FAIL"]
    subject: str
    detail: str
    fix: str = ""
