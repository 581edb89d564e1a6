"""Makes the data that teaches the `digits` model Vietnamese, and the audio to distil it on.

    python -m benchmarks.teach_digits FOLDER        (needs eSpeak NG; docs/training.md goes on)

The English is the model's own voice, a word at a time, about a second behind the source.
"""

import json
import random
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.long_recording import ENGLISH, SPOKEN
from hibiki_infer import Translator
from hibiki_infer.audio import reader
from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, frames_in

DIGITS = SPOKEN | {"vi": "không một hai ba bốn năm sáu bảy tám chín"}
VARIANTS = ["", "", "", "+m1", "+m2", "+m3", "+f1", "+f2"]
LAG_FRAMES = 11  # the model's own
SETS = {
    "train": ["vi"] * 700 + [*SPOKEN] * 100,
    "validation": ["vi"] * 16 + [*SPOKEN] * 2,
    "test": ["vi"] * 100,
    "distill": [*SPOKEN] * 30,
}


def speak(words, voice, speed=175, pitch=50):
    flags = ["-v", voice, "-s", str(speed), "-p", str(pitch), "--stdout"]
    wav = BytesIO(subprocess.check_output(["espeak-ng", *flags, words]))
    return np.concatenate(list(reader.read(wav, DEFAULT_LIMITS, [])))


def english_words():
    """Each digit as the model says it, in whole frames."""
    with Translator.from_pretrained("digits") as translator:
        for french, english in zip(SPOKEN["fr"].split(), ENGLISH.split(), strict=True):
            result = translator.translate(speak(french, "fr"), SAMPLE_RATE, greedy=True)
            assert result.text == english
            frames = result.audio.reshape(-1, FRAME_SAMPLES)
            last = np.flatnonzero(np.abs(frames).max(axis=1) > 0.01)[-1]
            yield frames[round(result.words[0].start * FRAME_RATE) : last + 1].ravel()


def source_clip(language, rng):
    """The digits, the samples, and the frame at which each digit starts."""
    digits = rng.choices(range(10), k=rng.randint(1, 6))
    words = [DIGITS[language].split()[digit] for digit in digits]
    voice = language + rng.choice(VARIANTS)
    speed, pitch = rng.choice([175, rng.randint(140, 195)]), rng.choice([50, rng.randint(35, 65)])
    # eSpeak tells no word times, so they come from the lengths of ever longer beginnings.
    separator = rng.choice([" ", ", ", ", "])
    beginnings = [
        speak(separator.join(words[:count]), voice, speed, pitch)
        for count in range(1, len(words) + 1)
    ]
    ends = [len(np.trim_zeros(np.round(samples, 3), "b")) for samples in beginnings]
    pause = 0.15 * SAMPLE_RATE * ("," in separator)
    lead = rng.choice([0, rng.randrange(SAMPLE_RATE // 4)])
    starts = [int(lead + start) // FRAME_SAMPLES for start in (0, *(e + pause for e in ends[:-1]))]
    return digits, np.pad(beginnings[-1], (lead, 0)), starts


def target_clip(digits, starts, voice):
    """The samples, and each word's start."""
    samples, words = np.zeros(0, np.float32), []
    for digit, start in zip(digits, starts, strict=True):
        frame = max(start + LAG_FRAMES, frames_in(len(samples)))
        gap = np.zeros(frame * FRAME_SAMPLES - len(samples), np.float32)
        samples = np.concatenate([samples, gap, voice[digit]])
        words.append({"start": frame / FRAME_RATE})
    return samples, words


def write_set(folder, name, languages, voice):
    (folder / name).mkdir(parents=True)
    rng = random.Random(name)
    with (folder / f"{name}.jsonl").open("w") as rows:
        for index, language in enumerate(languages):
            digits, source, starts = source_clip(language, rng)
            text = " ".join(ENGLISH.split()[digit] for digit in digits)
            row = {"source": f"{name}/{index}.{language}.flac", "text": text}
            soundfile.write(folder / row["source"], source.clip(-1, 1), SAMPLE_RATE)
            if name == "train":
                target, words = target_clip(digits, starts, voice)
                row |= {"target": f"{name}/{index}.en.flac", "words": words}
                soundfile.write(folder / row["target"], target, SAMPLE_RATE)
            print(json.dumps(row), file=rows)


if __name__ == "__main__":
    voice = list(english_words())
    for name, languages in SETS.items():
        write_set(Path(sys.argv[1]), name, languages, voice)
