"""The process in which `isolation` runs its tasks. It ends when its caller does."""

import io
import os
import resource
import signal
import sys
import traceback
from collections.abc import Buffer, Callable, Generator
from contextlib import closing, suppress
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any

from hibiki_infer.audio.isolation import BLOCK_BYTES
from hibiki_infer.errors import DamagedAudio, HibikiError

# A video's picture and sound may lie far apart.
_BLOCKS_KEPT = 8


class LentFile(io.RawIOBase):
    """One of the caller's files, which it reads and writes on request."""

    def __init__(self, caller: Connection, number: int, size: int, head: bytes) -> None:
        self._caller = caller
        self._number = number
        self._size = size
        self._position = 0
        heads = self._heads = [head] if head else []

        @lru_cache(_BLOCKS_KEPT)
        def block(index: int) -> bytes:
            if heads and not index:
                return heads[0]
            caller.send(("read", (number, index * BLOCK_BYTES, BLOCK_BYTES)))
            content: bytes = caller.recv()
            return content

        self._block = block

    def readable(self) -> bool:
        return True

    writable = seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < stop:
            index, start = divmod(self._position, BLOCK_BYTES)
            if not (part := self._block(index)[start : start + stop - self._position]):
                break
            parts.append(part)
            self._position += len(part)
        return b"".join(parts)

    def write(self, content: Buffer, /) -> int:
        self._caller.send(("write", (self._number, self._position, bytes(content))))
        count: int = self._caller.recv()
        self._block.cache_clear()
        self._heads.clear()
        self._position += count
        self._size = max(self._size, self._position)
        return count


def _run(
    caller: Connection,
    steps: Callable[..., Generator[object]],
    sizes: list[int],
    head: bytes,
    arguments: tuple[object, ...],
    seconds: float,
) -> tuple[str, Any]:
    """Runs one task, a step for each request, and returns how it ended."""
    files = [LentFile(caller, n, size, b"" if n else head) for n, size in enumerate(sizes)]
    # Nothing handles the timer's signal, so it ends this process even in the midst of FFmpeg.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with closing(steps(*files, *arguments)) as items:
            for item in items:
                caller.send(("item", item))
                if caller.recv()[0] == "stop":
                    break
                signal.setitimer(signal.ITIMER_PROF, seconds)
    except HibikiError as error:
        return "error", error
    except Exception as error:
        failure = DamagedAudio(
            f"The recording is damaged: reading it raised {type(error).__name__}."
        )
        failure.add_note(traceback.format_exc())
        return "error", failure
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "end", None


def main() -> None:
    # A service manager signals every process of a worker, which still has jobs to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    # A crash must leave no copy of somebody's recording behind.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Loaded before it reports ready, so that callers wait for one start and not each for its own.
    import hibiki_infer.audio.reader  # noqa: F401

    caller = Connection(sys.stdin.fileno())
    with suppress(EOFError, ConnectionError):
        caller.send("ready")
        while True:
            caller.send(_run(caller, *caller.recv()[1]))


if __name__ == "__main__":
    main()
