"""Where Mimi runs: on a thread of its own, or on Metal between the model's steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from hibiki_infer.backend import Device
from hibiki_infer.engine.mlx_thread import MlxThread


class Started[Result](Protocol):
    def done(self) -> bool: ...
    def result(self) -> Result: ...


@dataclass(frozen=True)
class Queued[Result]:
    """Work that is ahead of the next step on the device, so that waiting for it costs nothing."""

    read: Callable[[], Result]

    def done(self) -> bool:
        return True

    def result(self) -> Result:
        return self.read()


class MimiRunner:
    def __init__(self, device: Device, on_done: Callable[[], None]) -> None:
        # Metal gains nothing from a second thread, and has been seen to abort with one.
        self._thread = None if device == "metal" else MlxThread("mimi")
        self._on_done = on_done

    @property
    def busy_since(self) -> float | None:
        return self._thread.busy_since if self._thread else None

    def run[Result](self, launch: Callable[[], Callable[[], Result]]) -> Started[Result]:
        """`launch` starts work on the device, and returns the function that waits for it."""
        if self._thread is None:
            return Queued(launch())
        future = self._thread.submit(lambda: launch()())
        future.add_done_callback(lambda _: self._on_done())
        return future

    def stop(self) -> None:
        if self._thread:
            self._thread.stop()
