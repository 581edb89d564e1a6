"""Runs code that parses a file in a helper process, within a bound on memory and on time.

FFmpeg trusts a file's counts, and no thread can stop it. So a file that makes it swell, spin or
crash must take down only a helper. Helpers are kept for the next file, since one takes a fifth of
a second to start. A helper opens nothing: it asks its caller for bytes.
"""

import os
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from threading import Condition
from typing import Any, BinaryIO

import psutil

from hibiki_infer.errors import DamagedAudio

# Each bound grows with the file: ten hours of video have an index of some 100 MB.
MEMORY_BYTES = 256 << 20
_FILE_BYTES_A_BYTE = 16
STEP_CPU_SECONDS = 5.0
_FILE_BYTES_A_SECOND = 50 << 20
# Processor time is what is bounded, so that a busy machine refuses no file. This is for a helper
# that waits for ever and uses none.
SILENT_SECONDS = 120.0

BLOCK_BYTES = 256 << 10
_WATCH_SECONDS = 0.02
_MOST_IDLE_HELPERS = 4
_LARGEST_IDLE_BYTES = 128 << 20
_SOCKET_BUFFER_BYTES = 1 << 20
_CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGFPE, signal.SIGILL}


def isolated[T](
    steps: Callable[..., Iterator[T]],
    files: Sequence[BinaryIO],
    *arguments: object,
    extra_memory: int = 0,
) -> Generator[T]:
    """Yields what `steps(*files, *arguments)` yields in a helper, which runs only when asked.

    Each step is bounded, so long work must yield now and then. `steps` must be importable, and
    what goes in and out must pickle. It can read, write and seek the files.
    """
    sizes = [file.seek(0, os.SEEK_END) for file in files]
    memory = MEMORY_BYTES + extra_memory + sum(sizes) // _FILE_BYTES_A_BYTE
    seconds = STEP_CPU_SECONDS + sum(sizes) / _FILE_BYTES_A_SECOND
    # Every task reads this first, and a short clip is no more.
    files[0].seek(0)
    task = steps, sizes, files[0].read(BLOCK_BYTES), arguments, seconds
    with _pool.lend() as helper:
        kind, value = helper.ask(("start", task), files, memory)
        while kind == "item":
            try:
                yield value
            except GeneratorExit:
                with suppress(DamagedAudio, OSError):
                    helper.ask(("stop", None), files, memory)
                raise
            kind, value = helper.ask(("next", None), files, memory)
        if kind == "error":
            raise value


def last_of[T](items: Generator[T | None], check: Callable[[], None] = lambda: None) -> T:
    """Runs steps that yield `None` until their result, and calls `check` after each."""
    with closing(items):
        *_, result = (item for item in items if check() or item is not None)  # type: ignore[func-returns-value]
    assert result is not None
    return result


class _Helper:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for end in (ours, theirs):
                end.setblocking(True)
                # The default on macOS is 8 kB, and each refill waits for the interpreter's lock.
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hibiki_infer.audio.helper"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": _search_path(), "OPENBLAS_NUM_THREADS": "1"},
                # Out of reach of Ctrl-C, which lets a worker finish its jobs.
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())
        self.stop = weakref.finalize(self, _stop, self._process, self._connection, os.getpid())
        self._answers = select.poll()
        self._answers.register(self._connection, select.POLLIN)
        self._watched = psutil.Process(self._process.pid)
        self._memory_bytes, self._measured_at = 0, time.monotonic()
        # Whether it has ended its last task, and awaits another.
        self.is_idle = False
        try:
            self._connection.recv()
        except EOFError:
            raise OSError("The process that reads recordings could not start.") from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def memory_bytes(self) -> int:
        """What it held a moment ago. To measure that at every answer would slow uploads."""
        if (now := time.monotonic()) - self._measured_at >= _WATCH_SECONDS:
            with suppress(psutil.NoSuchProcess):
                self._memory_bytes, self._measured_at = self._watched.memory_info().rss, now
        return self._memory_bytes

    def ask(self, message: object, files: Sequence[BinaryIO], memory: int) -> tuple[str, Any]:
        """Sends a message, and does the helper's reading and writing until it answers."""
        self.is_idle = False
        while True:
            kind, value = self._exchange(message, memory)
            if kind not in ("read", "write"):
                self.is_idle = kind != "item"
                return kind, value
            number, offset, argument = value
            files[number].seek(offset)
            message = getattr(files[number], kind)(argument)

    def _exchange(self, message: object, memory: int) -> tuple[str, Any]:
        try:
            self._connection.send(message)
            # macOS enforces no limit on a process's memory, so it is watched from here.
            for _ in range(round(SILENT_SECONDS / _WATCH_SECONDS)):
                answered = self._answers.poll(1000 * _WATCH_SECONDS)
                if self.memory_bytes > memory:
                    raise _refusal(f"takes more than {memory >> 20} MB of memory")
                if answered:
                    answer: tuple[str, Any] = self._connection.recv()
                    return answer
        except (EOFError, OSError):
            raise self._cause_of_death() from None
        raise _refusal("hangs")

    def _cause_of_death(self) -> Exception:
        self._process.kill()
        status = self._process.wait()
        if -status == signal.SIGPROF:
            return _refusal("takes far too long")
        if -status in _CRASHES:
            return _refusal("crashes the decoder")
        return OSError(f"The process that reads recordings was stopped (status {status}).")


class _Pool:
    """Lends helpers. It starts one at a time, so that a burst of short files shares a few."""

    def __init__(self) -> None:
        self._idle: list[_Helper] = []
        self._starting = False
        self._changed = Condition()

    @contextmanager
    def lend(self) -> Iterator[_Helper]:
        helper = self._take()
        try:
            yield helper
        finally:
            self._take_back(helper)

    def _take(self) -> _Helper:
        with self._changed:
            while self._idle or self._starting:
                if not self._idle:
                    self._changed.wait()
                elif (helper := self._idle.pop()).is_alive:
                    return helper
            self._starting = True
        try:
            return _Helper()
        finally:
            with self._changed:
                self._starting = False
                self._changed.notify_all()

    def _take_back(self, helper: _Helper) -> None:
        if helper.is_idle and helper.memory_bytes < _LARGEST_IDLE_BYTES:
            with self._changed:
                if len(self._idle) < _MOST_IDLE_HELPERS:
                    self._idle.append(helper)
                    self._changed.notify()
                    return
        helper.stop()


def _search_path() -> str:
    return os.pathsep.join(map(os.path.abspath, sys.path))


def _stop(process: subprocess.Popen[bytes], connection: Connection, parent: int) -> None:
    connection.close()
    if os.getpid() == parent:
        process.kill()
        process.wait()


def _refusal(reason: str) -> DamagedAudio:
    return DamagedAudio(f"The recording is damaged: reading it {reason}.")


_pool = _Pool()
# A forked process must not talk to its parent's helpers.
os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))
