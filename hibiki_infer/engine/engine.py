"""The engine as its callers see it: one thread that owns the model, and a way in from any other."""

import atexit
import logging
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Self

from hibiki_infer import backend  # isort: skip

import mlx.core as mx

from hibiki_infer.checkpoint.loader import LoadedModel, load_model
from hibiki_infer.engine.loop import EngineLoop
from hibiki_infer.engine.messages import EngineStatus, Feed, ModelInfo, Request, StepObserver
from hibiki_infer.engine.mlx_thread import MlxThread
from hibiki_infer.engine.plan import Plan, make_plan
from hibiki_infer.errors import EngineError, ModelError
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, frames_in
from hibiki_infer.model.weights import bytes_of

logger = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        load: Callable[[], LoadedModel],
        *,
        max_rows: int | None = None,
        on_step: StepObserver | None = None,
    ) -> None:
        """Loads the model on a thread of its own, and returns once it is warm."""
        if max_rows is not None and max_rows < 1:
            raise ValueError(f"max_rows must be at least 1, not {max_rows}")
        self._failure: str | None = None
        self._bad_weights = False
        self._turn_started: float | None = None
        self._thread = MlxThread("engine")
        try:
            self._thread.submit(lambda: self._start(load(), max_rows, on_step)).result()
        except BaseException:  # Ctrl-C too: Python aborts if it exits under a thread inside MLX
            self._thread.stop()
            raise
        self._thread.submit(self._run)
        atexit.register(self.close)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        quantization: str | None = None,
        base: str | None = None,
        max_rows: int | None = None,
        on_step: StepObserver | None = None,
    ) -> Self:
        load = partial(load_model, None if model is None else os.fspath(model), quantization, base)
        return cls(load, max_rows=max_rows, on_step=on_step)

    def submit(self, request: Request) -> None:
        source, longest = request.samples, self.info.max_piece_seconds * SAMPLE_RATE
        if isinstance(source, Feed):
            source.most_frames = source.most_frames or frames_in(int(longest))
            source.on_change = self._wake
            length = (max(source.most_frames, len(source.frames)) - 1) * FRAME_SAMPLES
        else:
            length = len(source)
        if length > longest:
            raise ValueError(f"A piece may last {self.info.max_piece_seconds:g} s at most")
        if not self._scheduler.add(request):
            raise EngineError(self._failure or "The engine is closed")

    def status(self) -> EngineStatus:
        now = time.monotonic()
        return EngineStatus(
            rows=len(self._scheduler.running),
            waiting=self._scheduler.waiting,
            max_rows=self._scheduler.max_rows,
            live_rows=self._loop.live_rows,
            live_capacity=self._loop.live_capacity,
            last_step_at=self._loop.last_step_at,
            stalled_seconds=now
            - min(self._turn_started or now, self._loop.runner.busy_since or now),
            failure=self._failure,
            bad_weights=self._bad_weights,
            active_memory_bytes=mx.get_active_memory(),
            cached_memory_bytes=mx.get_cache_memory(),
            peak_memory_bytes=mx.get_peak_memory(),
            planned_memory_bytes=self._loop.plan.most_bytes,
        )

    def close(self) -> None:
        """Stop after the current step, and free the model. Open requests get an `EngineError`."""
        atexit.unregister(self.close)
        self._scheduler.close()
        self._thread.stop()

    def _wake(self) -> None:
        if not self._scheduler.wake.is_set():  # far cheaper than setting it again
            self._scheduler.wake.set()

    def _run(self) -> None:
        try:
            self._serve()
        except Exception as error:
            logger.exception("The engine stopped")
            self._bad_weights = isinstance(error, ModelError)
            self._failure = f"The engine stopped: {error}"
        self._scheduler.close()
        for request in self._scheduler.unfinished():
            request.deliver(EngineError(self._failure or "The engine is closed"))
        self._loop.shut_down()

    def _start(
        self, model: LoadedModel, max_rows: int | None, on_step: StepObserver | None
    ) -> None:
        config, plan = model.language_model.config, plan_for(model, max_rows)
        self._loop = EngineLoop(model, plan, on_step)
        self._scheduler = self._loop.scheduler
        self.tokenizer = model.tokenizer
        self.info = ModelInfo(
            name=model.name,
            languages=config.languages,
            max_piece_seconds=config.max_piece_seconds,
            codebooks=config.target_codebooks,
            precision=model.precision,
            device=plan.device,
            unused_kernels=model.unused_kernels,
        )
        logger.info("loaded %s (%s) on %s", model.name, model.precision, plan.device)

    def _serve(self) -> None:
        while not self._scheduler.closed:
            self._turn_started = time.monotonic()
            self._loop.turn()
            if self._loop.is_idle and not self._scheduler.closed:
                self._turn_started = None
                self._scheduler.wake.wait()
        self._turn_started = None


def plan_for(
    model: LoadedModel,
    max_rows: int | None,
    device: backend.Device | None = None,
    memory_bytes: int | None = None,
) -> Plan:
    """Plans for this machine, unless another is described."""
    return make_plan(
        model.language_model.config,
        device or backend.device(),
        memory_bytes=memory_bytes or backend.device_memory_bytes(),
        weight_bytes=bytes_of([model.language_model, model.mimi]),
        bytes_per_value=model.language_model.temporal.dtype.size,
        max_rows=max_rows,
    )
