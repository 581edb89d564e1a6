"""What each app has used, by UTC day. The scripts count jobs as they are accepted and finished."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

from hibiki_jobs.store.connection import Connection, key

_FIRST_DAY = date(1970, 1, 1)


class UsageCounts(NamedTuple):
    date: date
    app: str
    jobs: int
    job_seconds: float
    live_sessions: int
    live_seconds: float


class UsageStore:
    def __init__(self, connection: Connection) -> None:
        self._run = connection.run
        self._commands = connection.commands

    def add_live(self, app: str, audio_seconds: float, *, sessions: int = 0) -> None:
        """Count live audio that has been heard, and sessions that have begun."""
        amounts = {"live_seconds": audio_seconds, "live_sessions": sessions}
        self._run("add_usage", app=app, amounts=amounts)

    def days(self, apps: Iterable[str], first: date, last: date) -> list[UsageCounts]:
        """List each app's days with any use, from `first` to `last` inclusive, oldest first."""
        found: dict[tuple[date, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
        with self._commands() as redis:
            for app in apps:
                for name, amount in redis.hgetall(key("usage", app)).items():
                    number, counter = str(name).split(":")
                    if first <= (day := _FIRST_DAY + timedelta(int(number))) <= last:
                        found[day, app][counter] = round(float(amount), 3)
        return [
            UsageCounts(
                day,
                app,
                int(amounts["jobs"]),
                amounts["job_seconds"],
                int(amounts["live_sessions"]),
                amounts["live_seconds"],
            )
            for (day, app), amounts in sorted(found.items())
        ]
