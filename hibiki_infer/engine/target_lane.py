"""Decodes each row's frames as they are made, and delivers them."""

from collections.abc import Callable

import numpy as np

from hibiki_infer.codec.mimi import Direction
from hibiki_infer.codec.transformer import BLOCK_FRAMES
from hibiki_infer.engine.codec_lane import CodecLane, live_block_frames
from hibiki_infer.engine.messages import Block
from hibiki_infer.engine.mimi_runner import MimiRunner
from hibiki_infer.engine.plan import Plan
from hibiki_infer.engine.row import Row
from hibiki_infer.frames import FRAME_SAMPLES, Samples, Tokens
from hibiki_infer.kernels.operations import Operations


class TargetLane(CodecLane):
    stage = "mimi_decode"

    def __init__(
        self,
        direction: Direction,
        operations: Operations,
        runner: MimiRunner,
        plan: Plan,
        on_finished: Callable[[Row], None],
    ) -> None:
        """`on_finished` is called just before a row's last block is delivered."""
        super().__init__(direction, operations, runner, plan)
        self._on_finished = on_finished

    def frames_due(self, row: Row, start: int) -> int:
        waiting = row.frames_made - start
        if waiting >= BLOCK_FRAMES:
            return BLOCK_FRAMES
        if row.is_live:
            # A row's last block may be empty, and still has to run to be delivered.
            return live_block_frames(waiting or int(row.is_finished))
        return BLOCK_FRAMES if row.is_finished else 0

    def block(self, row: Row, start: int, frames: int) -> Tokens:
        codes = row.output(start, min(start + frames, row.frames))[:, 1:].copy()
        return codes if len(codes) == frames else np.pad(codes, [(0, frames - len(codes)), (0, 0)])

    def take(self, row: Row, start: int, result: Samples) -> None:
        stop = min(start + len(result) // FRAME_SAMPLES, row.frames)
        is_last = stop == row.frames and row.is_finished
        # After a replay, the first frames have been delivered already.
        first = row.frames_delivered
        if stop <= first and not is_last:
            return
        row.frames_delivered, tokens = stop, row.output(first, stop)
        audio = result[(first - start) * FRAME_SAMPLES : (stop - start) * FRAME_SAMPLES]
        if is_last:
            self._on_finished(row)
            block = Block(tokens[:, 0], tokens[:, 1:], audio, row.ending, dict(row.seconds))
        else:
            block = Block(tokens[:, 0], tokens[:, 1:], audio)
        row.request.deliver(block)
