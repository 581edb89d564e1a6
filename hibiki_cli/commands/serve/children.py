"""Child processes that do not outlive the command that started them, even if it is killed.

Run as a module, this is the guard: it reads the children's identities until its parent's end of
the pipe closes, and then stops them. Should the guard be killed too, the next run finds the same
identities in a file.
"""

import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# Enough for `hibiki serve`'s worker to drain.
LEFTOVER_SECONDS = 15
POLL_SECONDS = 0.05


class Children:
    def __init__(self, roster: Path, env: Mapping[str, str]) -> None:
        if roster.exists():
            _stop(_find(roster.read_text().splitlines()), LEFTOVER_SECONDS)
        self._roster = roster
        self._env = env
        self._children: dict[str, psutil.Popen] = {}
        self._identities: dict[str, str] = {}
        self._guard = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def start(self, name: str, command: Sequence[str]) -> None:
        # In a session of its own, so that Ctrl-C does not reach Redis before the worker.
        child = self._children[name] = psutil.Popen(
            command, env=self._env, stdin=subprocess.DEVNULL, start_new_session=True
        )
        # With the start time, because process ids are reused.
        self._identities[name] = f"{child.pid} {child.create_time()}"
        # On a full disk, the guard has to do without it.
        with suppress(OSError):
            self._roster.write_text("\n".join(self._identities.values()))
        if self._guard.poll() is None:
            print(self._identities[name], file=self._guard.stdin, flush=True)

    def exited(self) -> dict[str, int]:
        statuses = {name: child.poll() for name, child in self._children.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def stop(self, seconds: float) -> None:
        _stop(self._children.values(), seconds)
        self._guard.communicate()
        self._roster.unlink(missing_ok=True)


def _find(identities: Iterable[str]) -> Iterator[psutil.Process]:
    for identity in identities:
        with suppress(ValueError, psutil.Error):
            pid, started = identity.split()
            process = psutil.Process(int(pid))
            if abs(process.create_time() - float(started)) <= 1:
                yield process


def _stop(processes: Iterable[psutil.Process], seconds: float) -> None:
    """Stop the last first. Each has `seconds` before it is killed."""
    for process in reversed(list(processes)):
        deadline = time.monotonic() + seconds
        with suppress(psutil.Error):
            process.terminate()
            while process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    _stop(_find(sys.stdin), LEFTOVER_SECONDS)
