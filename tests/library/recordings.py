"""The test recordings, and more of them in any format."""

import io
from pathlib import Path

import av
import numpy as np
import soundfile

from hibiki_infer.audio import reader
from hibiki_infer.audio.limits import DEFAULT_LIMITS

INPUTS = Path(__file__).parents[1] / "data" / "inputs"
CLIPS = INPUTS.with_name("clips")
THE_CLIP = "three one four one five"


def clip(name="fr"):
    return soundfile.read(CLIPS / f"{name}.flac", dtype="float32")[0]


def encode(samples, container, codec, rate=48_000, layout="mono", channel=None, options=None):
    """24 kHz samples as a file's bytes, in every channel or only in the one given."""
    channels = np.zeros((av.AudioLayout(layout).nb_channels, len(samples)), np.float32)
    channels[channel] = samples
    frame = av.AudioFrame.from_ndarray(channels.T.reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.pts = 24_000, 0
    file = io.BytesIO()
    with av.open(file, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate, {"strict": "experimental"}, layout=layout)
        # WMA has no default, and the MP3 encoder overflows its buffer at its own.
        if codec in ("wmav2", "libmp3lame"):
            stream.codec_context.bit_rate = 96_000
        output.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


def read(content, limits=DEFAULT_LIMITS):
    """The samples and warning codes of a file's bytes."""
    notices = []
    samples = np.concatenate(list(reader.read(io.BytesIO(content), limits, notices)))
    return samples, [notice.code for notice in notices]


def likeness(samples, original):
    """The correlation at the best alignment: 1 for the same sound, at any level."""
    size = 1 << (len(samples) + len(original)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(original, size).conj())
    return correlation.max() / np.linalg.norm(samples) / np.linalg.norm(original)
