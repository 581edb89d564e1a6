"""This engine against Kyutai's `moshi`, side by side on one NVIDIA GPU, with random weights.

python -m benchmarks.compare        (needs mlx[cuda], torch and moshi==0.2.13)
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from hibiki_infer.bench.clips import random_clips

# More than the largest batch, so that rows refill as they do under load.
CLIPS = 640
FRAMES = 500
SECONDS_PER_FRAME = 0.08
SMALL_ROWS = (1, 32)
BEST_ROWS = 512
PEER_STEP_ROWS = (*SMALL_ROWS, 512, 1024)
# Both divide the clips evenly. The peer is slower at 64 rows and at 256.
PEER_CLIP_ROWS = (128, 160)
SHIPPED_ROWS = 16


def measure_ours(quantization):
    small, _ = alone(measure_engine, quantization, SMALL_ROWS)
    large, clips = alone(measure_engine, quantization, (BEST_ROWS,), with_clips=True)
    return clips, small | large


def measure_engine(quantization, step_rows, with_clips=False):
    from hibiki_infer import backend
    from hibiki_infer.bench.measure import operations_per_step, time_clips, time_steps
    from hibiki_infer.bench.random_model import random_model
    from hibiki_infer.engine.engine import plan_for

    backend.expect_rows(max(step_rows))
    model = random_model(quantization)
    plans = [plan_for(model, rows) for rows in step_rows]
    who = f"{model.precision} on {backend.device_name()}"
    report(who, "operations a step", operations_per_step(model, plans[0]))
    steps = {plan.max_rows: time_steps(model, plan, FRAMES) for plan in plans}
    report(who, "seconds a step", steps)
    if not with_clips:
        return steps, None
    timing = time_clips(model, plans[-1], sorted(random_clips(CLIPS), key=len, reverse=True))
    report(who, f"clips at {plans[-1].max_rows} rows", timing)
    return steps, timing.speed


def measure_peer():
    from benchmarks.peer import Peer
    from hibiki_infer.frames import frames_in

    peer, clips = Peer(), random_clips(CLIPS)
    peer.warm_up(sorted({*PEER_STEP_ROWS, *PEER_CLIP_ROWS, SHIPPED_ROWS}))
    steps = {rows: peer.step_seconds(rows, FRAMES + 4, steps=15) for rows in PEER_STEP_ROWS}
    report("moshi, tuned", "seconds a step", steps)

    # A full run takes a quarter of the time allowed, so a few steps of each batch pick the size.
    lengths = sorted((frames_in(len(clip)) + 32 for clip in clips), reverse=True)
    estimates = {
        rows: sum(n * peer.step_seconds(rows, n // 8 * 8, steps=5) for n in lengths[::rows])
        for rows in PEER_CLIP_ROWS
    }
    report("moshi, tuned", "estimated seconds of steps for the clips", estimates)
    best_rows = min(estimates, key=estimates.get)
    tuned = peer.speed_tuned(clips, best_rows)
    report("moshi, tuned", f"clips at {best_rows} rows", tuned)
    report(
        "moshi, as shipped", f"{SHIPPED_ROWS} clips", peer.speed_as_shipped(clips[:SHIPPED_ROWS])
    )
    return tuned, steps


def report(who, what, figure):
    print(f"{who}: {what}: {figure}", flush=True)


def alone(function, *arguments, **keywords):
    """In a process of its own, so that each side has the whole GPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **keywords).result()


def speeds(clips, steps):
    by_rows = {rows: rows * SECONDS_PER_FRAME / seconds for rows, seconds in steps.items()}
    return {
        "Clips of 5 to 60 s, best batch": clips,
        "Language model, best batch": max(by_rows.values()),
        "Language model, 32 rows": by_rows[32],
        "Language model, 1 row": by_rows[1],
    }


def main():
    bfloat16 = speeds(*measure_ours(None))
    four_bit = speeds(*measure_ours("4bit"))
    peer = speeds(*alone(measure_peer))
    print("\n| Audio seconds a second | moshi, tuned | bf16 | 4-bit | Best ratio |\n" + "|---" * 5)
    for work, theirs in peer.items():
        ours = (bfloat16[work], four_bit[work])
        print(
            f"| {work} | {theirs:.1f} | {ours[0]:.1f} | {ours[1]:.1f} | {max(ours) / theirs:.2f} |"
        )


if __name__ == "__main__":
    main()
