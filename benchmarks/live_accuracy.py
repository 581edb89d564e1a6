"""Scores a long recording of digits as a live session, in several portion sizes, and as a file.

    python -m benchmarks.live_accuracy [--minutes 10] [--ways file 80 200 1337]

A way is `file`, or the milliseconds in each portion that is sent. Needs eSpeak NG.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.long_recording import ENGLISH, ESPEAK_RATE, record, speak, word_errors
from hibiki_infer import Translator

# Longer than the longest piece of a file, which is 75 s.
UNBROKEN_SECONDS = 90
# Enough for two pieces to share each step.
MOST_SECONDS_AHEAD = 70


def recording(minutes: float, rng: random.Random) -> tuple[np.ndarray, list[str]]:
    """Digits with pauses of 0.3 to 30 s, and in their middle a stretch with no pause."""
    halves = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            path = Path(folder, "digits.wav")
            words, _ = record(path, (minutes - UNBROKEN_SECONDS / 60) / 2, rng, ", ")
            halves.append((soundfile.read(path, dtype="int16")[0], words))
    middle, said = unbroken(rng)
    (before, first), (after, last) = halves
    return np.concatenate([before, middle, after]), first + said + last


def unbroken(rng: random.Random) -> tuple[np.ndarray, list[str]]:
    """One digit after another, each 0.15 s after the last: too soon for that to be a pause.

    They are said slowly, or the digits model would fall behind and drop some, in a file too.
    """
    parts, words = [np.zeros(2 * ESPEAK_RATE, np.int16)], []
    while sum(map(len, parts)) < (UNBROKEN_SECONDS + 2) * ESPEAK_RATE:
        digit = rng.randrange(10)
        sound = np.trim_zeros(np.frombuffer(speak([digit], "es", "", 125), np.int16))
        parts.append(np.pad(sound, (0, int(0.15 * ESPEAK_RATE))))
        words.append(ENGLISH.split()[digit])
    return np.concatenate([*parts, parts[0]]), words


def live_words(translator: Translator, samples: np.ndarray, milliseconds: int) -> list[str]:
    """Sends as fast as the model takes it, so the result does not depend on this machine."""
    portion, chunks = milliseconds * ESPEAK_RATE // 1000, []
    with translator.live(ESPEAK_RATE, greedy=True) as session:
        for start in range(0, len(samples), portion):
            session.send(samples[start : start + portion])
            while start / ESPEAK_RATE - session.position > MOST_SECONDS_AHEAD:
                chunks += [chunk.words for chunk in session.poll()]
                time.sleep(0.01)
        assert any(chunks), "the English did not start before the input ended"
        session.finish()
        chunks += [chunk.words for chunk in session]
    return [word.text for words in chunks for word in words]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ways", nargs="+", default=["file", "80", "200", "1337"])
    args = parser.parse_args()
    samples, spoken = recording(args.minutes, random.Random(args.seed))
    print(f"{len(samples) / ESPEAK_RATE / 60:.1f} minutes, {len(spoken)} words")
    print("| Sent as | Right | Wall time |\n|---|---|---|")
    with Translator.from_pretrained("digits") as translator:
        for way in args.ways:
            began = time.perf_counter()
            if way == "file":
                heard = translator.translate(samples, ESPEAK_RATE, greedy=True).text.split()
            else:
                heard = live_words(translator, samples, int(way))
            right = 1 - word_errors(heard, spoken) / len(spoken)
            print(f"| {way} | {right:.1%} | {time.perf_counter() - began:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
