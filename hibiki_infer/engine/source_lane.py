"""Encodes each row's source, a little ahead of its steps."""

import numpy as np

from hibiki_infer.codec.transformer import BLOCK_FRAMES
from hibiki_infer.engine.codec_lane import PATIENCE_TURNS, CodecLane, live_block_frames
from hibiki_infer.engine.messages import Feed
from hibiki_infer.engine.row import LEAD_IN_FRAMES, Row
from hibiki_infer.frames import FRAME_SAMPLES, Samples, Tokens

# Far enough for a block to wait for its group, and then to run.
LEAD_STEPS = PATIENCE_TURNS + 6
# A live tail is short, so the silence that it is fed is encoded a little at a time.
TAIL_BLOCK_FRAMES = 8


class SourceLane(CodecLane):
    stage = "mimi_encode"

    def frames_due(self, row: Row, start: int) -> int:
        source, frames, lead = row.request.samples, BLOCK_FRAMES, LEAD_STEPS
        if isinstance(source, Feed):
            if start == len(source.frames) and not source.has_ended:
                return 0
            if source.has_ended and not row.has_whole_source:
                row.end_source(len(source.frames))
            frames = live_block_frames(len(source.frames) - start)
            if row.has_whole_source and frames < TAIL_BLOCK_FRAMES:
                frames, lead = TAIL_BLOCK_FRAMES, TAIL_BLOCK_FRAMES // 2
        step = LEAD_IN_FRAMES + start
        return frames if step < row.position + lead and max(step, row.position) < row.steps else 0

    def block(self, row: Row, start: int, frames: int) -> Samples:
        source, size = row.request.samples, frames * FRAME_SAMPLES
        if isinstance(source, Feed):
            parts = source.frames[start : start + frames]
        else:
            parts = [source[start * FRAME_SAMPLES :][:size]]
        if missing := size - sum(map(len, parts)):
            parts.append(np.zeros(missing, np.float32))
        return np.ascontiguousarray(
            parts[0] if len(parts) == 1 else np.concatenate(parts), np.float32
        )

    def take(self, row: Row, start: int, result: Tokens) -> None:
        row.add_source(LEAD_IN_FRAMES + start, result)
