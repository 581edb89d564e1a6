"""A long recording for the digits model: the test clips in turn, each a piece."""

from pathlib import Path

import numpy as np
import soundfile

from tests.servers import CLIPS

LANGUAGES = ("fr", "es", "pt", "de")
# More pieces than a worker is given rows, so that it is shared.
PIECES, ROWS = 24, 4
SILENCE_SECONDS = 5


def write_long_digits(path: Path) -> Path:
    clips = [soundfile.read(CLIPS / f"{language}.flac") for language in LANGUAGES]
    padded = [np.pad(samples, (0, SILENCE_SECONDS * rate)) for samples, rate in clips]
    soundfile.write(path, np.concatenate(padded * (PIECES // len(clips))), clips[0][1])
    return path
