"""Runs each shape once, so that no job waits for a compile, and times it for live sessions."""

import time

import numpy as np

from hibiki_infer import backend
from hibiki_infer.codec.transformer import BLOCK_FRAMES
from hibiki_infer.engine.batch import Batch
from hibiki_infer.engine.codec_lane import CodecLane
from hibiki_infer.engine.messages import FEWEST_LIVE_SESSIONS, LIVE_PIECE_SECONDS
from hibiki_infer.engine.pacer import TURN_SECONDS
from hibiki_infer.engine.plan import USUAL_PIECE_FRAMES, pages_for_piece
from hibiki_infer.engine.row import LEAD_IN_FRAMES, longest_piece_frames
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Tokens
from hibiki_infer.model.config import ModelConfig

# A session has a second row while its last piece's tail runs.
ROWS_PER_SESSION = 1.1
# What a live frame costs in Python, in the session and the engine. Blank rows do not show it.
HOST_SECONDS_PER_FRAME = 1e-4


def lead_in_codes(encoder: CodecLane) -> Tokens:
    """The encoded silence that every row is fed first."""
    codes, _ = encoder.run_blank([np.zeros(LEAD_IN_FRAMES * FRAME_SAMPLES, np.float32)])
    lead_in: Tokens = codes[0]
    return lead_in


def warm_up(config: ModelConfig, batch: Batch, encoder: CodecLane, decoder: CodecLane) -> int:
    """Gives the number of live sessions that the device keeps in real time and has room for."""
    plan = batch.plan
    if plan.device == "cpu":
        return FEWEST_LIVE_SESSIONS

    def run_mimi(streams: int, frames: int) -> None:
        encoder.run_blank([np.zeros(frames * FRAME_SAMPLES, np.float32)] * streams)
        decoder.run_blank([np.zeros((frames, config.target_codebooks), np.int32)] * streams)

    def live_turn_seconds(rows: int) -> float:
        inputs = batch.blank_inputs(rows)
        inputs.slots[:, 0] = USUAL_PIECE_FRAMES
        started = time.perf_counter()
        backend.read(batch.launch(inputs))
        run_mimi(rows, 1)
        return time.perf_counter() - started + rows * HOST_SECONDS_PER_FRAME

    run_mimi(encoder.group_size(BLOCK_FRAMES), BLOCK_FRAMES)
    # The first of each size compiles.
    seconds = {rows: min(live_turn_seconds(rows) for _ in range(3)) for rows in plan.row_counts}
    in_time = max((rows for rows, each in seconds.items() if each <= TURN_SECONDS), default=0)
    longest = min(int(LIVE_PIECE_SECONDS * FRAME_RATE), longest_piece_frames(config))
    with_room = plan.pages // pages_for_piece(config, longest)
    return max(int(min(in_time, with_room) / ROWS_PER_SESSION), FEWEST_LIVE_SESSIONS)
