"""The language model's batch: a slot and a share of the KV cache for each generating row."""

from collections.abc import Callable, Collection

import mlx.core as mx
import numpy as np

from hibiki_infer.backend import compiled
from hibiki_infer.engine.plan import Plan, smallest_fitting
from hibiki_infer.engine.row import LAST_SAMPLED, Row
from hibiki_infer.errors import ModelError
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.sampler import Sampler
from hibiki_infer.model.temporal import KVCache

NOT_FINITE = -1
# Resizing copies the cache, so a batch shrinks only once it has stayed too large for a while.
STEPS_BEFORE_SHRINKING = 12


class Batch:
    def __init__(self, model: LanguageModel, plan: Plan) -> None:
        self.plan = plan
        self._model = model
        self._advance = compiled(self._advance_temporal)
        self._sample = compiled(self._sample_tokens)
        self.release()

    def release(self) -> None:
        """Forget every row and free the cache."""
        self._slots: dict[Row, int] = {}
        self._cache: KVCache = []
        self._hidden = self._reported = mx.array([])
        self._sampled = mx.zeros((0, self._model.config.generated_streams), mx.int32)
        self._oversized_steps = 0
        self._is_spoiled = False

    def queue_step(self, rows: Collection[Row]) -> Callable[[], None]:
        """Queue one step of these rows without waiting. The function returned reads it back."""
        self._seat(rows)
        steps = [(row, slot, row.position) for row, slot in self._slots.items()]
        feed, positions, temperatures, draws = self._blank_inputs(len(self._sampled))
        slots = list(self._slots.values())
        feed[slots] = [row.feed[step] for row, _, step in steps]
        draws[slots] = [row.draws[step] for row, _, step in steps]
        positions[slots] = [step for _, _, step in steps]
        temperatures[slots] = [row.temperatures for row, _, _ in steps]
        # MLX copies a cache that is still being read, instead of writing in place. So wait for the
        # last step's temporal half: its depformer keeps the device busy meanwhile.
        mx.eval(self._hidden)
        self._step(feed, positions, temperatures, draws)
        self._launch()
        reported = self._reported
        for row in rows:
            row.position += 1

        def read() -> None:
            tokens = np.array(reported)
            spoiled = set(np.flatnonzero(tokens[:, 0] == NOT_FINITE).tolist())
            if spoiled:
                self._recover_from_nan()
            for row, slot, step in steps:
                if slot in spoiled:
                    row.break_off(step)
                else:
                    row.record(step, tokens[slot])

        return read

    def _recover_from_nan(self) -> None:
        """One row's overflow is that row's trouble, but NaN from a blank start is the model's."""
        temporal = self._model.temporal
        start = mx.array([self._model.config.start_tokens])
        hidden, _ = temporal(start, mx.array([0]), temporal.empty_cache(1, 8))
        if mx.isnan(hidden).any():
            raise ModelError("The model computes NaN from a blank start: its weights are damaged")
        # No mask hides NaN, so the next step resizes, which overwrites every unused slot.
        self._is_spoiled = True

    def warm_up(self, rows: int, length: int) -> None:
        """Compile a step of that shape, and a resize from it."""
        self.trace_step(rows, length)
        self._launch()
        sources = mx.array([0, 0])
        mx.eval(_moved(self._cache[0], sources, length + 1), self._sampled[sources])
        self.release()

    def trace_step(self, rows: int, length: int) -> list[mx.array]:
        """The outputs, not yet computed, of one step of that shape on blank rows."""
        self._resize(rows, length)
        self._step(*self._blank_inputs(rows))
        return [self._sampled, self._reported, *self._cache]

    def _blank_inputs(self, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return (
            np.zeros((rows, len(self._model.config.delays)), np.int32),
            np.zeros(rows, np.int32),
            np.zeros((rows, 2), np.float32),
            np.zeros((rows, self._model.config.generated_streams), np.float32),
        )

    def _step(
        self, feed: np.ndarray, positions: np.ndarray, temperatures: np.ndarray, draws: np.ndarray
    ) -> None:
        fed, self._hidden, self._cache = self._advance(
            mx.array(feed), self._sampled, mx.array(positions), self._cache
        )
        self._sampled, self._reported = self._sample(
            self._hidden, fed, mx.array(temperatures), mx.array(draws)
        )

    def _launch(self) -> None:
        mx.async_eval(self._hidden, self._cache)
        mx.async_eval(self._sampled, self._reported)

    def _advance_temporal(
        self, feed: mx.array, sampled: mx.array, positions: mx.array, cache: KVCache
    ) -> tuple[mx.array, mx.array, KVCache]:
        sampled = mx.pad(sampled, [(0, 0), (0, self._model.config.source_codebooks)])
        fed = mx.where(feed == LAST_SAMPLED, sampled, feed)
        return fed, *self._model.temporal(fed, positions, cache)

    def _sample_tokens(
        self, hidden: mx.array, fed: mx.array, temperatures: mx.array, draws: mx.array
    ) -> tuple[mx.array, mx.array]:
        """The tokens for the next step, and apart from them those for the host.

        On CUDA, reading an array frees its device memory, even if a queued step still needs it.
        """
        sampler = Sampler(self._model.config.sampling, temperatures, draws)
        tokens = self._model.generate(hidden, fed, sampler).astype(mx.int32)
        # The final norm spreads a NaN over the whole row, so one column tells.
        return tokens, mx.where(mx.isnan(hidden[:, :1]), NOT_FINITE, tokens)

    def _seat(self, rows: Collection[Row]) -> None:
        self._slots = {row: self._slots[row] for row in rows if row in self._slots}
        count = smallest_fitting(self.plan.row_counts, len(rows))
        length = smallest_fitting(self.plan.cache_lengths, max(row.position for row in rows) + 1)
        has_count, has_length = len(self._sampled), self._cache[0].shape[2] if self._cache else 0
        is_exact = (count, length) == (has_count, has_length)
        self._oversized_steps = 0 if is_exact else self._oversized_steps + 1
        is_too_small = count > has_count or length > has_length
        if is_too_small or self._is_spoiled or self._oversized_steps > STEPS_BEFORE_SHRINKING:
            self._resize(count, length)
        if len(self._slots) < len(rows):
            free = set(range(len(self._sampled))) - set(self._slots.values())
            self._slots |= {row: free.pop() for row in rows if row not in self._slots}

    def _resize(self, count: int, length: int) -> None:
        self._oversized_steps, self._is_spoiled = 0, False
        if not self._slots:
            self.release()
            self._cache = self._model.temporal.empty_cache(count, length)
            self._sampled = mx.zeros((count, self._sampled.shape[1]), mx.int32)
            mx.eval(self._cache, self._sampled)
            return
        # Spare slots get copies of a seated row, which the mask hides from whoever comes next.
        sources = mx.array(np.resize(list(self._slots.values()), count).astype(np.int32))
        self._slots = {row: slot for slot, row in enumerate(self._slots)}
        self._sampled = self._sampled[sources]
        for index in range(len(self._cache)):
            self._cache[index] = _moved(self._cache[index], sources, length)
            mx.eval(self._cache[index])  # one at a time, or the whole cache would exist twice


def _moved(cache: mx.array, sources: mx.array, length: int) -> mx.array:
    # A gather costs by the element, whatever its size, so it moves eight bytes as one.
    kept = cache.view(mx.uint64)[sources, :, :length]
    if kept.shape[2] < length:
        kept = mx.pad(kept, [(0, 0), (0, 0), (0, length - kept.shape[2]), (0, 0)])
    return mx.contiguous(kept).view(cache.dtype)
