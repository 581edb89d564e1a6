"""A thread on which to run MLX, whose streams and compiled functions each belong to one thread."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

import mlx.core as mx

# A hung device must not keep the process from exiting.
SECONDS_TO_STOP = 10


class MlxThread:
    """Runs tasks in order. Unlike the standard executor, it still does while Python exits."""

    def __init__(self, name: str) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self.busy_since: float | None = None
        """When the task in hand began, on the monotonic clock."""
        self._thread = Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def submit[Result](self, task: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._tasks.put((task, future))
        return future

    def stop(self) -> None:
        """Ends the thread, once the tasks already given are done."""
        self._tasks.put(None)
        self._thread.join(SECONDS_TO_STOP)

    def _work(self) -> None:
        for task, future in iter(self._tasks.get, None):
            self.busy_since = time.monotonic()
            try:
                future.set_result(task())
            except Exception as error:
                future.set_exception(error)
            self.busy_since = None
            del task, future  # or their arrays would live until the next task
        mx.clear_streams()
