"""Runs one direction of Mimi for many streams, block by block, and keeps each stream's state."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import mlx.core as mx
import numpy as np

from hibiki_infer.codec.carry import Carry
from hibiki_infer.codec.mimi import Direction
from hibiki_infer.codec.transformer import (
    BLOCK_FRAMES,
    LAYERS,
    POSITIONS_PER_FRAME,
    attention_config,
)
from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.kernels.paged_attention import Slots
from hibiki_infer.model.kv_cache import KVCache


class MimiStreams:
    """A stream is a slot, any small number. A block at frame 0 starts it afresh."""

    def __init__(
        self,
        direction: Direction,
        operations: Operations = PLAIN,
        block_frames: int = BLOCK_FRAMES,
        most_slots: int | None = None,
    ) -> None:
        """No block may be longer than `block_frames`."""
        self._direction, self._attention = direction, operations.mimi_attention
        self._most_slots = most_slots
        self._cache = KVCache(attention_config(block_frames), LAYERS, direction.dtype)
        self._carried = mx.array(np.zeros((0, sum(direction.state_sizes)), np.float32))

    def __call__(
        self, blocks: np.ndarray, slots: Sequence[int], frames_done: Sequence[int]
    ) -> mx.array:
        """Starts each stream's next block on the device, and gives the results at once."""
        direction, cache = self._direction, self._cache
        cache.grow(max(slots) + 1, self._most_slots)
        if missing := cache.pages - len(self._carried):
            self._carried = mx.pad(self._carried, [(0, missing), (0, 0)])
        table = np.column_stack([np.multiply(frames_done, POSITIONS_PER_FRAME), slots])
        steps = blocks.shape[1] // direction.frame_size * POSITIONS_PER_FRAME
        where = Slots(cache.config, mx.array(table.astype(np.int32)), steps)

        own, is_fresh = where.table[:, 1], where.table[:, :1] == 0
        state = mx.where(is_fresh, 0, self._carried[own]).astype(direction.dtype)
        carry = Carry(state, direction.state_sizes, is_fresh)
        results = direction(
            mx.array(blocks),
            carry,
            lambda layer, qkv: self._attention(qkv, cache.layers[layer], where),
        )
        self._carried[own] = carry.next_state().astype(mx.float32)
        mx.async_eval(results, self._carried)
        return results

    def fork(self) -> Self:
        """A copy of every stream, to go on with apart. The last results must have been read."""
        other = copy(self)
        other._cache, other._carried = copy(self._cache), self._carried + 0
        other._cache.layers = [layer + 0 for layer in self._cache.layers]
        mx.eval(other._cache.layers)
        return other
