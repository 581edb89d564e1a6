"""One piece's way through the model: what it is fed at each step, and what its tokens mean."""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from hibiki_infer.engine.messages import Ending, Feed, Request, Stage
from hibiki_infer.frames import EOS, FRAME_RATE, Tokens, frames_in
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.sampler import GREEDY_TEMPERATURE

LEAD_IN_FRAMES = 2
LAST_SAMPLED = -1
"""Among a row's inputs: whatever the step before sampled, which only the device knows in time."""


def tail_cap(source_frames: int) -> int:
    return min(max(3 * source_frames // 2, 100), 250)


def most_steps(config: ModelConfig, source_frames: int) -> int:
    tail = max(config.fixed_tail or 0, tail_cap(source_frames))
    return LEAD_IN_FRAMES + source_frames + tail + max(config.delays)


def longest_piece_frames(config: ModelConfig) -> int:
    return math.ceil(config.max_piece_seconds * FRAME_RATE)


def most_source_frames(config: ModelConfig, request: Request) -> int:
    if isinstance(request.samples, Feed):
        return request.samples.most_frames or longest_piece_frames(config)
    return frames_in(len(request.samples))


class Row:
    def __init__(self, request: Request, config: ModelConfig, lead_in: Tokens) -> None:
        self.request, self._config = request, config
        self.is_live = request.is_live
        self._generated, self._longest_delay = config.generated_streams, max(config.delays)
        self.ending: Ending = "eos" if config.fixed_tail else "tail_cap"
        self.end_source(most_source_frames(config, request))
        self.has_whole_source = not self.is_live
        self.position = 0
        """The next step to queue."""
        self.steps_read = 0
        self.steps_fed = 0
        """Steps whose source codes are known."""
        self.frames_delivered = 0
        self.stepped_at = 0.0
        self.seconds: dict[Stage, float] = defaultdict(float)

        self.inputs = np.full(
            (self.steps + self._longest_delay + 1, len(config.delays)), LAST_SAMPLED, np.int32
        )
        """Each step's tokens. A step's outputs are kept as the inputs of the next."""
        first = self.inputs[: self._longest_delay + 1]
        np.copyto(first, config.start_tokens, where=np.arange(len(first))[:, None] <= config.delays)
        # Where each frame's tokens lie in the flattened inputs, with the delays undone.
        self._cells = self.inputs.reshape(-1)
        self._target_cells, self._source_cells = _cells(config)
        self.add_source(0, lead_in)

        sampling, usual = request.sampling, config.sampling
        self.temperatures = np.full(self._generated, usual.audio_temperature, np.float32)
        self.temperatures[0] = usual.text_temperature
        if sampling.temperature is not None:
            self.temperatures[:] = sampling.temperature
        self.temperatures = self.temperatures.clip(GREEDY_TEMPERATURE)
        random = np.random.default_rng(int(sampling.seed) % 2**64)
        self.draws = random.random((self.steps, self._generated), np.float32)
        if sampling.temperature == 0:
            self.draws[:] = 0  # of tied logits, take the first

    @property
    def frames_made(self) -> int:
        """A frame is whole only once its most delayed codebook has been sampled."""
        return min(max(self.steps_read - self._longest_delay, 0), self.frames)

    @property
    def is_finished(self) -> bool:
        return self.steps_read >= self.steps

    def end_source(self, source_frames: int) -> None:
        """Fixes the source's length, and with it the end marker's place and the tail's cap."""
        self.has_whole_source = True
        self._end_of_source = LEAD_IN_FRAMES + source_frames
        self._end_at(self._end_of_source + (self._config.fixed_tail or tail_cap(source_frames)))
        self._first_true_eos = self.frames if self._config.fixed_tail else self._end_of_source

    def add_source(self, step: int, codes: Tokens) -> None:
        """Takes the encoded source, which runs on into silence, from that step on."""
        # The start token stands in for the very first frame, and a replay repeats what is known.
        start, stop = max(self.steps_fed, 1), min(step + len(codes), self.steps)
        if start < stop:
            cells = self._cells[start * self.inputs.shape[1] :]
            cells[self._source_cells[: stop - start]] = codes[start - step : stop - step]
            if start <= self._end_of_source < stop:
                marker = self._source_cells[self._end_of_source - start]
                cells[marker] = self._config.audio_vocabulary
        self.steps_fed = max(self.steps_fed, stop)

    def record(self, step: int, tokens: Tokens) -> None:
        """Takes what a step sampled. A replayed step changes nothing."""
        if step < self.steps_read:
            return
        said = self.inputs[step + 1, : self._generated]
        if step < self._longest_delay:
            tokens = np.where(said == LAST_SAMPLED, tokens, said)
        said[:] = tokens
        self.steps_read = step + 1
        if self._first_true_eos <= step < self.frames and tokens[0] == EOS:
            self._end_at(step)
            self.ending = "eos"

    def break_off(self, step: int) -> None:
        """Ends the row before a step that computed NaN, as one that ran away."""
        step = max(step, self.steps_read)  # a replay cannot take back what has been said
        if step < self.steps:
            self._end_at(max(step - self._longest_delay, 0))
            self.ending, self.has_whole_source = "tail_cap", True
            self.position = self.steps_read = self.steps

    def output(self, start: int, stop: int) -> Tokens:
        """Frames `[start, stop)` of the text and the target's codebooks, with the delays undone."""
        cells = self._cells[(start + 1) * self.inputs.shape[1] :]
        frames: Tokens = cells[self._target_cells[: stop - start]]
        return frames

    def rewind(self) -> None:
        """Starts again with an empty cache, forced to say once more what has been said."""
        if not self.is_finished:
            self.position = 0

    def _end_at(self, frames: int) -> None:
        self.frames = frames
        """The length of the translation: its cap at first, and where EOS fell once it has."""
        self.steps = frames + self._longest_delay


@cache
def _cells(config: ModelConfig) -> tuple[np.ndarray, np.ndarray]:
    """`[frames, streams]` for the generated streams, and for the source's."""
    frames = np.arange(most_steps(config, longest_piece_frames(config)))[:, None]
    cells = (frames + config.delays) * len(config.delays) + np.arange(len(config.delays))
    target, source = np.split(cells, [config.generated_streams], axis=1)
    return target.copy(), source.copy()
