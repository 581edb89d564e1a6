"""Every object's key is recorded before it is written, and only recorded keys are deleted.

A key starts out reserved. A job then adopts it, or it becomes garbage for the sweeper: when it is
discarded, or when its reservation runs out because its writer died.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

from hibiki_jobs.errors import UploadNotFound
from hibiki_jobs.record import new_id
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.connection import Connection, key


class ReservedUpload(NamedTuple):
    id: str
    key: str


class Ledger:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._run = connection.run
        self._commands = connection.commands
        self._orphan_seconds = settings.orphan_seconds

    def reserve(self, keys: Sequence[str]) -> None:
        self._run("reserve", keys=keys, seconds=self._orphan_seconds)

    def reserve_input(self) -> str:
        reserved = f"inputs/{new_id('input')}"
        self.reserve([reserved])
        return reserved

    def discard(self, keys: Sequence[str]) -> None:
        """Give up reserved keys. One that a job has adopted is left alone."""
        self._run("discard", keys=keys)

    def open_upload(self, app: str, seconds: float) -> ReservedUpload:
        """Reserve a key that the app writes itself, and may use for one job within `seconds`."""
        upload_id = new_id("upload")
        reserved = f"uploads/{upload_id}"
        self._run(
            "open_upload",
            app=app,
            id=upload_id,
            key=reserved,
            seconds=seconds,
            # A transfer that began just before the URL expired may land long after.
            reserved_seconds=seconds + self._orphan_seconds,
        )
        return ReservedUpload(upload_id, reserved)

    def upload_key(self, app: str, upload_id: str) -> str:
        """Where an unused upload lies, or `UploadNotFound`.

        Its URL can still overwrite it, so a job's input must be a copy.
        """
        with self._commands() as redis:
            found = redis.get(key("upload", app, upload_id))
        if found is None:
            raise UploadNotFound
        return str(found)

    def take_garbage(self, limit: int, seconds: float) -> list[str]:
        """Keys to delete. They come up again after `seconds`, unless `forget` is told of them."""
        return cast("list[str]", self._run("take_garbage", limit=limit, seconds=seconds))

    def forget(self, keys: Sequence[str]) -> None:
        """Note that this garbage has been deleted."""
        if keys:
            with self._commands() as redis:
                redis.zrem(key("garbage"), *keys)
