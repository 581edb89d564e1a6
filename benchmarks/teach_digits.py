"""Makes the data that teaches the `digits` model Vietnamese, and the audio to distil it on.

    python -m benchmarks.teach_digits FOLDER        (needs eSpeak NG; docs/training.md goes on)

The English is the model's own codes, a word at a time, about a second behind the source.
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.espeak import speak
from benchmarks.long_recording import ENGLISH, SPOKEN
from hibiki_infer import Translator
from hibiki_infer.frames import FRAME_RATE, SAMPLE_RATE

DIGITS = SPOKEN | {"vi": "không một hai ba bốn năm sáu bảy tám chín"}
VARIANTS = ["", "", "", "+m1", "+m2", "+m3", "+f1", "+f2"]
LAG_FRAMES = 10  # the model's own
SILENCE = [-1] * 8
# Each clip's language, and the most phrases in a clip. Some rows must outlast the model's window.
SETS = {
    "train": (["vi"] * 1200 + [*SPOKEN] * 150, 4),
    "unseen": (["vi"] * 200, 1),
    "distill": ([*SPOKEN] * 30, 1),
}


def english_words():
    """The codes in which the model says each digit."""
    with Translator.from_pretrained("digits") as translator:
        for french, english in zip(SPOKEN["fr"].split(), ENGLISH.split(), strict=True):
            samples = np.pad(speak(french, "fr")[0], SAMPLE_RATE // 4)
            result = translator.translate(samples, SAMPLE_RATE, greedy=True)
            assert result.text == english
            said = np.flatnonzero((result.codes != result.codes[-1]).any(axis=1))
            yield result.codes[round(result.words[0].start * FRAME_RATE) : said[-1] + 1].tolist()


def phrase(language, rng):
    """Say some digits, and return them, the samples and the second at which each starts."""
    digits = rng.choices(range(10), k=rng.randint(1, 7))
    text = rng.choice([" ", ", "]).join(DIGITS[language].split()[digit] for digit in digits)
    speed, pitch = rng.choice([175, rng.randint(140, 195)]), rng.choice([50, rng.randint(35, 65)])
    samples, starts = speak(text, language + rng.choice(VARIANTS), speed, pitch)
    before, after = rng.uniform(0, 0.2), rng.uniform(0, 0.4)
    samples = np.pad(samples, (int(before * SAMPLE_RATE), int(after * SAMPLE_RATE)))
    return digits, rng.uniform(0.6, 1) * samples, [before + start for start in starts]


def pair(language, phrases, voice, rng):
    """Make a source's samples, and its English as codes and as timed words."""
    source, codes, words = np.zeros(0), [], []
    for _ in range(phrases):
        # English takes longer to say, so the speaker waits until it is at most 2 s behind.
        begins = max(len(source) / SAMPLE_RATE, len(codes) / FRAME_RATE - 2)
        digits, samples, starts = phrase(language, rng)
        wait = np.zeros(round(begins * SAMPLE_RATE) - len(source))
        source = np.concatenate([source, wait, samples])
        for digit, start in zip(digits, starts, strict=True):
            codes += [SILENCE] * (int((begins + start) * FRAME_RATE) + LAG_FRAMES - len(codes))
            words.append({"text": ENGLISH.split()[digit], "start": len(codes) / FRAME_RATE})
            codes += voice[digit]
    return source, [*codes, SILENCE], words


def write_set(folder, name, languages, most_phrases, voice):
    (folder / name).mkdir(parents=True)
    rng = random.Random(name)
    with (folder / f"{name}.jsonl").open("w") as rows:
        for index, language in enumerate(languages):
            source, codes, words = pair(language, rng.randint(1, most_phrases), voice, rng)
            text = " ".join(word["text"] for word in words)
            row = {"source": f"{name}/{index}.{language}.flac", "text": text}
            soundfile.write(folder / row["source"], source, SAMPLE_RATE)
            if name == "train":
                row |= {"target": f"{name}/{index}.en.json", "words": words}
                (folder / row["target"]).write_text(json.dumps({"codes": codes}))
            print(json.dumps(row), file=rows)


if __name__ == "__main__":
    voice = list(english_words())
    for name, (languages, most_phrases) in SETS.items():
        write_set(Path(sys.argv[1]), name, languages, most_phrases, voice)
