"""Kyutai's `moshi` in bfloat16 with its CUDA graphs, driven as `hibiki-zero generate` drives it."""

import json
import re
import time
from pathlib import Path

import torch
from moshi.models import LMGen, loaders

from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, frames_in

CONFIG = json.loads((Path(__file__).parent.parent / "tests/data/zero-3b/config.json").read_text())
TAIL_FRAMES = 25
DELAY = max(CONFIG["delays"])
# Mimi takes whole clips at once, so a large batch has to go through it in parts.
CLIPS_PER_MIMI_CALL = 16


class Peer:
    def __init__(self):
        torch.set_grad_enabled(False)
        torch._dynamo.config.recompile_limit = 64  # past it, later batch sizes would run uncompiled
        sizes = {k: v for k, v in CONFIG.items() if not re.search("_name|model_|lm_gen", k)}
        self.lm = loaders.get_moshi_lm(None, sizes, "cuda", torch.bfloat16)
        self.mimi = loaders.get_mimi(None, device="cuda", num_codebooks=CONFIG["dep_q"])

    def warm_up(self, batch_sizes):
        """Let `torch.compile` see every batch size, and enough lengths to stop specializing."""
        for index, rows in enumerate(batch_sizes):
            silence = torch.zeros((3 + index) * FRAME_SAMPLES).numpy()
            self.translate([silence] * rows, frames=5 + index, cache=16 + index)

    def step_seconds(self, rows, cache, steps):
        """It attends over its whole cache at every step, so a few steps stand for all."""
        codes = torch.randint(CONFIG["card"], (rows, CONFIG["dep_q"], 1), device="cuda")
        generator = self._generator(cache)
        with generator.streaming(rows):
            for _ in range(4):  # the graphs are captured here
                generator.step(codes)
            return _timed(lambda: [generator.step(codes) for _ in range(steps)]) / steps

    def speed_tuned(self, clips, rows):
        """Sorted by length, with the duration and the cache cut to each batch's longest."""
        ordered = sorted(clips, key=len, reverse=True)

        def run():
            for start in range(0, len(ordered), rows):
                frames = frames_in(len(ordered[start])) + TAIL_FRAMES + DELAY
                cache = -(-(frames + DELAY) // 8) * 8  # its attention kernels like multiples of 8
                self.translate(ordered[start : start + rows], frames, cache)

        return sum(map(len, clips)) / SAMPLE_RATE / _timed(run)

    def translate(self, clips, frames, cache):
        audio = torch.zeros(len(clips), 1, frames * FRAME_SAMPLES, device="cuda")
        for row, clip in enumerate(clips):
            audio[row, 0, : len(clip)] = torch.from_numpy(clip)
        source = torch.cat([self.mimi.encode(part) for part in audio.split(CLIPS_PER_MIMI_CALL)])
        for row, clip in enumerate(clips):
            source[row, :, frames_in(len(clip))] = CONFIG["card"]
        lead_in = self.mimi.encode(torch.zeros_like(audio[:1, :, : DELAY * FRAME_SAMPLES]))
        source = torch.cat([lead_in.expand(len(clips), -1, -1), source], dim=2)

        generator = self._generator(cache)
        with generator.streaming(len(clips)):
            steps = [generator.step(frame) for frame in source.split(1, dim=2)]
        target = torch.cat(steps[DELAY:], dim=2)[:, 1:]
        return [self.mimi.decode(part).cpu() for part in target.split(CLIPS_PER_MIMI_CALL)]

    def _generator(self, cache):
        for layer in self.lm.transformer.layers:
            layer.self_attn.context = cache
        return LMGen(self.lm, condition_tensors={}, **CONFIG["lm_gen_config"])


def _timed(work):
    torch.cuda.synchronize()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started
