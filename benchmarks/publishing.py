"""How near words' source times are, and what it costs to render each format.

    python -m benchmarks.publishing times --minutes 5
    python -m benchmarks.publishing render --minutes 6 60

Needs eSpeak NG and FFmpeg.
"""

import argparse
import difflib
import multiprocessing
import random
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import soundfile

from benchmarks.espeak import speak
from benchmarks.long_recording import ENGLISH, PAUSE_WEIGHTS, SPOKEN
from hibiki_infer import Translator
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.frames import SAMPLE_RATE

CLIP = Path(__file__).parents[1] / "tests/data/clips/long.flac"
VIDEO_CODECS = {"mp4": ("libx264", "aac"), "webm": ("libvpx", "libopus")}


def record(minutes, rng, speeds):
    """Samples of groups of digits. For each digit: its English, its start, and its group's span."""
    parts, said, seconds, unbroken = [], [], 0.0, 0
    while seconds < 60 * minutes:
        (pause,) = rng.choices(list(PAUSE_WEIGHTS), list(PAUSE_WEIGHTS.values()))
        digits, language = rng.choices(range(10), k=rng.randint(1, 8)), rng.choice(list(SPOKEN))
        text = rng.choice([" ", ", "]).join(SPOKEN[language].split()[digit] for digit in digits)
        speech, starts = speak(text, language, rng.choice(speeds))
        if len(starts) != len(digits):
            continue
        # The digits model needs a second's pause after about ten digits.
        pause = max(pause, 1) if unbroken + len(digits) > 10 else pause
        unbroken = len(digits) + (unbroken if pause < 1 else 0)
        parts += [np.zeros(round(pause * SAMPLE_RATE), np.float32), np.trim_zeros(speech, "b")]
        begins = seconds + pause
        seconds = begins + len(parts[-1]) / SAMPLE_RATE
        for digit, start in zip(digits, starts, strict=True):
            said.append((ENGLISH.split()[digit], begins + start, begins, seconds))
    return np.concatenate(parts), said


def measure_times(minutes, seed, speeds):
    samples, said = record(minutes, random.Random(seed), speeds)
    with Translator.from_pretrained("digits") as translator:
        words = translator.translate(samples, SAMPLE_RATE, greedy=True).words
    matcher = difflib.SequenceMatcher(None, [w.text for w in words], [s[0] for s in said], False)
    pairs = [
        (words[a + offset], said[b + offset])
        for a, b, length in matcher.get_matching_blocks()
        for offset in range(length)
    ]
    in_phrase = [
        begins - 0.5 <= word.source_start and word.source_end <= ends + 0.5
        for word, (_, _, begins, ends) in pairs
    ]
    errors = [abs(word.source_start - start) for word, (_, start, _, _) in pairs]
    lags = [word.start - start for word, (_, start, _, _) in pairs]
    print("| Words | Heard right | Within 0.5 s of their phrase | Median error | Median lag |")
    print("|---|---|---|---|---|")
    print(
        f"| {len(said)} | {len(pairs)} | {np.mean(in_phrase):.1%} | {np.median(errors):.2f} s "
        f"| {np.median(lags):.2f} s |"
    )


def repeated(result, times):
    """The translation of a recording that is the clip over and over."""
    period, store, words = result.duration, AudioStore(), []
    for turn in range(times):
        store.append(result.audio)
        shifted = ("start", "end", "source_start", "source_end")
        words += [
            replace(word, **{name: getattr(word, name) + turn * period for name in shifted})
            for word in result.words
        ]
    return replace(result, words=tuple(words), _store=store)


def film(folder, period, times, extension):
    """A 720p video with noisy stereo sound, made once and then looped."""
    once, whole = folder / f"once.{extension}", folder / f"whole.{extension}"
    picture, sound = VIDEO_CODECS[extension]
    inputs = f"-f lavfi -i testsrc=s=1280x720:r=30 -i {CLIP} -f lavfi -i anoisesrc=a=0.05:c=pink"
    mix = "[1]aresample=48000,apad[voice];[voice][2]join=channel_layout=stereo"
    ffmpeg = ["ffmpeg", "-v", "error", "-y"]
    how = f"-t {period} -c:v {picture} -b:v 500k -preset ultrafast -deadline realtime -c:a {sound}"
    if not once.exists():
        subprocess.run([*ffmpeg, *inputs.split(), "-lavfi", mix, *how.split(), once], check=True)
    loop = ["-stream_loop", str(times - 1), "-i", once, "-c", "copy", whole]
    subprocess.run([*ffmpeg, *loop], check=True)
    return whole


def render(result, times, path, original):
    """Prints one row, from a process of its own so that its peak memory is this format's."""
    long = repeated(result, times)
    usages = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    before = sum(sum(resource.getrusage(usage)[:2]) for usage in usages)
    long.save(path, original=original)
    # A helper process is counted only once it has ended.
    for helper in psutil.Process().children():
        helper.kill()
        helper.wait()
    seconds = sum(sum(resource.getrusage(usage)[:2]) for usage in usages) - before
    peak = sum(resource.getrusage(usage).ru_maxrss for usage in usages)
    megabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(
        f"| {path.suffix[1:]} | {times * result.duration / 60:.0f} | {seconds:.1f} s "
        f"| {megabytes:.0f} MB | {path.stat().st_size / 1e6:.0f} MB |",
        flush=True,
    )
    path.unlink()


def measure_rendering(lengths, formats):
    with Translator.from_pretrained("digits") as translator:
        result = translator.translate(*soundfile.read(CLIP), greedy=True)
    print("| Format | Minutes | CPU time | Peak memory | Size |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for format in formats:
            for minutes in lengths:
                folder, times = Path(name), round(60 * minutes / result.duration)
                is_video = format in VIDEO_CODECS
                original = film(folder, result.duration, times, format) if is_video else None
                process = multiprocessing.get_context("forkserver").Process(
                    target=render, args=(result, times, folder / f"out.{format}", original)
                )
                process.start()
                process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["times", "render"])
    parser.add_argument("--minutes", type=float, nargs="+", default=[5])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--speeds", type=int, nargs="+", default=[175], help="words a minute")
    parser.add_argument(
        "--formats", nargs="+", default=["mp3", "opus", "m4a", "flac", "mp4", "webm"]
    )
    arguments = parser.parse_args()
    if arguments.what == "times":
        measure_times(arguments.minutes[0], arguments.seed, arguments.speeds)
    else:
        measure_rendering(arguments.minutes, arguments.formats)


if __name__ == "__main__":
    main()
