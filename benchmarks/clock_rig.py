"""Real workers around an engine that is a clock, and recordings for them."""

import json
from pathlib import Path

import numpy as np
import soundfile

from hibiki_infer.frames import FRAME_RATE, SAMPLE_RATE
from tests.cluster import Cluster
from tests.library.stand_in import random_talk

# A worker's defaults on a Mac, and a guess at its speed with a full batch, in times real time.
ROWS, PIECE_SECONDS, SPEED = 32, 75, 30
PASSAGE_SECONDS = 420


def start_clock_workers(cluster: Cluster, count: int, speed: float, **settings) -> list:
    """Returns once they are all ready."""
    clock = {"max_rows": ROWS, "max_piece_seconds": PIECE_SECONDS}
    env = {"CLOCK": json.dumps(clock | {"step_seconds": ROWS / FRAME_RATE / speed})}
    settings["default_worker"] = True
    workers = [cluster.start_worker("clock", env=env, **settings) for _ in range(count)]
    for worker in workers:
        cluster.wait_for_state(worker)
    return workers


def write_talk(path: Path, seconds: float) -> Path:
    """Unbroken talk, with pauses of up to a second, as a FLAC."""
    rng = np.random.default_rng(1)
    passage, _ = random_talk(rng, min(seconds, PASSAGE_SECONDS), pauses=(1, 1, 2, 2, 4, 12))
    samples = round(seconds * SAMPLE_RATE)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, format="FLAC") as file:
        for start in range(0, samples, len(passage)):
            file.write(passage[: samples - start])
    return path
