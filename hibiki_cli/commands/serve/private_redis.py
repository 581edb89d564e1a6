"""The Redis that `hibiki serve` runs for itself: its command, its log of writes, and its faults."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from hibiki_cli.errors import UsageError
from hibiki_jobs.store.durability import REQUIRED

_BLOCK_BYTES = 1 << 20


class PrivateRedis:
    def __init__(self, folder: Path, socket_path: Path) -> None:
        self._folder = folder
        self._socket_path = socket_path
        self._messages = folder / "redis.log"

    def command(self) -> list[str]:
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not program:
            raise UsageError(
                "`hibiki serve` needs redis-server or valkey-server, version 7 or later: "
                "`brew install redis` on a Mac, `apt install redis-server` on Debian."
            )
        self._folder.mkdir(mode=0o700, exist_ok=True)
        options = {
            "port": "0",
            "unixsocket": str(self._socket_path),
            "unixsocketperm": "700",
            "dir": str(self._folder),
            "logfile": str(self._messages),
            "save": "",
            **{name: value for name, (value, _) in REQUIRED.items()},
        }
        return [
            program,
            *(word for name, value in options.items() for word in (f"--{name}", value)),
        ]

    def mend_log(self) -> str | None:
        """Cuts off the zeros that a power cut can leave at the end of the log, and says so.

        They stand for writes that were never acknowledged. Redis itself then drops the half of a
        script that may lie before them.
        """
        logs = (self._folder / "appendonlydir").glob("*.incr.aof")
        newest = max(logs, key=lambda log: int(log.name.split(".")[-3]), default=None)
        if newest is None or not (zeros := _trailing_zeros(newest)):
            return None
        copy = self._folder / f"{newest.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
        shutil.copyfile(newest, copy)
        os.truncate(newest, newest.stat().st_size - zeros)
        return (
            f"Redis's log ended in {zeros:,} zero bytes, as a power cut leaves it. They were cut "
            f"off. The log as it was is in {copy}; delete that once your jobs look right."
        )

    def last_words(self) -> str:
        """Redis's last message, which after an exit is the reason for it."""
        with suppress(OSError, IndexError):
            last = self._messages.read_text(errors="replace").splitlines()[-1]
            return f"{last.split(' # ')[-1]} (from {self._messages})"
        return "see above"


def _trailing_zeros(path: Path) -> int:
    """Counts them. A sound log has none, since every command ends in a newline."""
    size = end = path.stat().st_size
    with path.open("rb") as file:
        while end:
            start = file.seek(max(end - _BLOCK_BYTES, 0))
            end = start + len(file.read(end - start).rstrip(b"\0"))
            if end > start:
                break
    return size - end
