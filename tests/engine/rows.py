"""Drives the engine from a test."""

from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

from hibiki_infer.backend import device, read
from hibiki_infer.codec.streams import MimiStreams
from hibiki_infer.engine.batch import Batch
from hibiki_infer.engine.messages import Request, Sampling
from hibiki_infer.engine.plan import Plan
from hibiki_infer.kernels.operations import PLAIN

GREEDY = Sampling(temperature=0)


@dataclass
class RowOutput:
    frames: np.ndarray
    audio: np.ndarray
    ending: str
    seconds: dict


class Submitted:
    def __init__(self, engine, samples, sampling=GREEDY, owner=None):
        self._messages, self._blocks = SimpleQueue(), []
        self.request = Request(samples, sampling, self._messages.put, owner)
        engine.submit(self.request)

    def next_block(self):
        message = self._messages.get(timeout=200)
        if isinstance(message, Exception):
            raise message
        self._blocks.append(message)
        return message

    def output(self):
        while not self._blocks or not self._blocks[-1].ending:
            self.next_block()
        blocks = self._blocks
        frames = np.concatenate([np.column_stack([b.text_tokens, b.codes]) for b in blocks])
        audio = np.concatenate([block.audio for block in blocks])
        return RowOutput(frames, audio, blocks[-1].ending, blocks[-1].seconds)


def text_of(engine, output):
    return " ".join(word.text for word in engine.tokenizer.words(output.frames[:, 0]))


def in_blocks(direction, signal, block_frames, operations=PLAIN):
    frames, size = len(signal) // direction.frame_size, direction.frame_size
    mimi = MimiStreams(direction, operations, min(block_frames, frames))
    return np.concatenate(
        [
            read(mimi(signal[None, start * size : (start + block_frames) * size], [0], [start]))[0]
            for start in range(0, frames, block_frames)
        ]
    )


def batch_of(model, rows, operations=PLAIN):
    batch = Batch(model, Plan(device(), len(rows), pages=1000), operations)
    for row in rows:
        batch.open(row)
    return batch
