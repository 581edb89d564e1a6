"""Accuracy, lag, peak memory and time of `hibiki translate` on long recordings of spoken digits.

    python benchmarks/long_recording.py 10
    python benchmarks/long_recording.py 6 60 --max-rows 4 --run-together

Needs eSpeak NG. Each length is made afresh from the seed and translated in a process of its own.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np

ENGLISH = "zero one two three four five six seven eight nine"
SPOKEN = {
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "pt": "zero um dois três quatro cinco seis sete oito nove",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
}
ESPEAK_RATE = 22_050
PAUSE_WEIGHTS = {0.3: 12, 0.6: 12, 1.0: 24, 1.5: 24, 2.5: 16, 3.5: 5, 6: 4, 12: 2, 30: 1}


def record(
    path: Path, minutes: float, rng: random.Random, separator: str
) -> tuple[list[str], float]:
    """Writes the recording. Gives its English, and the second at which its speech ends."""
    words, unbroken, speech_ends = [], 0, 0.0
    with wave.open(str(path), "wb") as wav:
        wav.setparams((1, 2, ESPEAK_RATE, 0, "NONE", ""))
        while speech_ends < 60 * minutes:
            (pause,) = rng.choices(list(PAUSE_WEIGHTS), list(PAUSE_WEIGHTS.values()))
            digits = rng.choices(range(10), k=rng.randint(1, 8))
            # The digits model needs a second's pause after about ten digits.
            if unbroken + len(digits) > 10:
                pause = max(pause, 1)
            unbroken = len(digits) + (unbroken if pause < 1 else 0)
            wav.writeframes(bytes(2 * int(pause * ESPEAK_RATE)))
            speech = speak(digits, rng.choice(list(SPOKEN)), separator)
            trailing_silence = len(speech) - len(speech.rstrip(b"\0"))
            wav.writeframes(speech)
            speech_ends = (wav.tell() - trailing_silence / 2) / ESPEAK_RATE
            words += [ENGLISH.split()[digit] for digit in digits]
    return words, speech_ends


def speak(digits: list[int], language: str, separator: str, words_a_minute: int = 175) -> bytes:
    text = separator.join(SPOKEN[language].split()[digit] for digit in digits)
    wav_header_bytes = 44
    command = ["espeak-ng", "-v", language, "-s", str(words_a_minute), "--stdout", text]
    return subprocess.check_output(command)[wav_header_bytes:]


def word_errors(heard: list[str], spoken: list[str]) -> int:
    """Substitutions, deletions and insertions: the edit distance."""
    target, positions = np.array(spoken), np.arange(len(spoken) + 1)
    costs = positions
    for row, word in enumerate(heard, 1):
        costs = np.append(row, np.minimum(costs[1:] + 1, costs[:-1] + (target != word)))
        costs = np.minimum.accumulate(costs - positions) + positions
    return int(costs[-1])


def measure(minutes: float, seed: int, separator: str, options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "digits.wav")
        spoken, speech_ends = record(source, minutes, random.Random(seed), separator)
        command = [Path(sys.executable).with_name("hibiki"), "translate", source, *options]
        began = time.perf_counter()
        process = subprocess.Popen([*command, "--model", "digits", "--greedy", "--tokens", "json"])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit("hibiki translate failed")
        words = json.loads(source.with_suffix(".en.json").read_text())["words"]
    right = 1 - word_errors([word["text"] for word in words], spoken) / len(spoken)
    peak_megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return (
        f"| {minutes:g} | {len(spoken)} | {right:.1%} | {words[-1]['end'] - speech_ends:.1f} s "
        f"| {peak_megabytes:.0f} MB | {usage.ru_utime + usage.ru_stime:.0f} s | {seconds:.0f} s |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minutes", type=float, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--max-rows")
    parser.add_argument("--run-together", action="store_true", help="no commas between digits")
    arguments = parser.parse_args()
    separator = " " if arguments.run_together else ", "
    options = ["--max-rows", arguments.max_rows] if arguments.max_rows else []
    print("| Minutes | Words | Right | Last word's lag | Peak memory | CPU time | Wall time |")
    print("|---|---|---|---|---|---|---|")
    for minutes in arguments.minutes:
        print(measure(minutes, arguments.seed, separator, options), flush=True)


if __name__ == "__main__":
    main()
