"""This engine against Kyutai's `moshi`, side by side on one NVIDIA GPU, with random weights.

python -m benchmarks.compare        (needs mlx[cuda13], torch and moshi==0.2.13)
"""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

CLIPS = 600
FRAMES = 500
SECONDS_PER_FRAME = 0.08
STEP_ROWS = (1, 32, 512)
PEER_STEP_ROWS = (1, 32, 512, 1024)
# Each divides the clips evenly. Wider batches waste more steps on their shorter clips.
PEER_CLIP_ROWS = (60, 100, 150)


def measure_ours():
    """The default 4-bit model with every default, from a start with no kernels cached."""
    started = time.perf_counter()
    from hibiki_infer import Translator, backend
    from hibiki_infer.engine.engine import Engine, plan_for
    from hibiki_lab.bench.clips import arriving_clips, speech_like
    from hibiki_lab.bench.measure import operations_per_step, time_steps, time_translator
    from hibiki_lab.bench.random_model import random_model

    model = random_model("4bit")
    who = f"{model.precision} on {backend.device_name()}"
    with Translator(Engine(lambda: model)) as translator:
        report(who, "seconds to ready", time.perf_counter() - started)
        report(who, "unused kernels", model.unused_kernels)
        alone = 20 / time_translator(translator, [speech_like(20)])
        report(who, "seconds for one 20 s clip", alone)
        clips = time_translator(translator, arriving_clips(CLIPS))
        report(who, "clips", clips)
    report(who, "operations a step", operations_per_step(model, plan_for(model, 1)))
    steps = {rows: time_steps(model, plan_for(model, rows), FRAMES) for rows in STEP_ROWS}
    report(who, "seconds a step", steps)
    return clips, steps


def measure_peer():
    from benchmarks.peer import Peer
    from hibiki_infer.frames import frames_in
    from hibiki_lab.bench.clips import arriving_clips

    peer, clips = Peer(), arriving_clips(CLIPS)
    peer.warm_up(sorted({*PEER_STEP_ROWS, *PEER_CLIP_ROWS}))
    steps = {rows: peer.step_seconds(rows, FRAMES + 4, steps=15) for rows in PEER_STEP_ROWS}
    report("moshi, tuned", "seconds a step", steps)

    # A full run takes minutes, so a few steps of each batch pick the size.
    lengths = sorted((frames_in(len(clip)) + 32 for clip in clips), reverse=True)
    estimates = {
        rows: sum(n * peer.step_seconds(rows, n // 8 * 8, steps=5) for n in lengths[::rows])
        for rows in PEER_CLIP_ROWS
    }
    report("moshi, tuned", "estimated seconds of steps for the clips", estimates)
    best_rows = min(estimates, key=estimates.get)
    tuned = peer.speed_tuned(clips, best_rows)
    report("moshi, tuned", f"clips at {best_rows} rows", tuned)
    return tuned, steps


def report(who, what, figure):
    print(f"{who}: {what}: {figure}", flush=True)


def alone(function):
    """Runs it in a process of its own, so that each side has the whole GPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function).result()


def speeds(clips, steps):
    by_rows = {rows: rows * SECONDS_PER_FRAME / seconds for rows, seconds in steps.items()}
    return {
        f"{CLIPS} clips, Mimi included": clips,
        "Language model, best batch": max(by_rows.values()),
        "Language model, 32 rows": by_rows[32],
        "Language model, 1 row": by_rows[1],
    }


def main():
    with tempfile.TemporaryDirectory() as empty:
        os.environ["MLX_PTX_CACHE_DIR"] = empty
        ours = speeds(*alone(measure_ours))
    peer = speeds(*alone(measure_peer))
    print("\n| Audio seconds a second | moshi, tuned | Ours | Ratio |\n" + "|---" * 4 + "|")
    for work, theirs in peer.items():
        print(f"| {work} | {theirs:.1f} | {ours[work]:.1f} | {ours[work] / theirs:.2f} |")


if __name__ == "__main__":
    main()
