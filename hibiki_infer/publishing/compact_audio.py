"""Encodes the English as MP3, Opus, M4A or FLAC, in constant memory."""

from collections.abc import Generator
from typing import IO

from hibiki_common.formats import FileFormat
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_infer.publishing.muxing import AudioEncoder, Encoding, open_muxer, rewritable

_BLOCK_SAMPLES = 10 * SAMPLE_RATE
_ENCODINGS: dict[FileFormat, Encoding] = {
    # Check any other rate over a long recording: at 44.1 kHz and 128 kbit/s in stereo, PyAV 19.2's
    # encoder overflows its buffer.
    "mp3": Encoding("libmp3lame", 64_000),
    # The default level takes five times as long.
    "opus": Encoding("libopus", 32_000, {"compression_level": "5"}),
    "m4a": Encoding("aac", 64_000),
    "flac": Encoding("flac", 0),
}


def write_compact_audio(audio: AudioStore, file: IO[bytes], format: FileFormat) -> Generator[None]:
    """Writes 24 kHz mono, a step at a time. The file need not be seekable."""
    with rewritable(file) as target, open_muxer(target, format) as output:
        encoder = AudioEncoder(output, _ENCODINGS[format], SAMPLE_RATE, "mono")
        for start in range(0, len(audio), _BLOCK_SAMPLES):
            output.mux(encoder.encode(audio.read(start, min(start + _BLOCK_SAMPLES, len(audio)))))
            yield
        output.mux(encoder.flush())
