"""Shows stored audio as a 16-bit WAV file, which is made as it is read and takes no room."""

import io
import os
from collections.abc import Buffer
from tempfile import TemporaryFile

import soundfile

from hibiki_infer.audio.store import AudioStore
from hibiki_infer.frames import SAMPLE_RATE, to_pcm16

_SAMPLE_BYTES = 2
_MOST_SAMPLES_A_READ = 1 << 19
# A plain WAV counts its bytes, header and all, in 32 bits. RF64 is the same in 64.
_MOST_PLAIN_SAMPLES = (2**32 - 44) // _SAMPLE_BYTES


class WavReader(io.RawIOBase):
    def __init__(self, audio: AudioStore) -> None:
        self._audio = audio
        self._header = _header(len(audio))
        self._size = len(self._header) + _SAMPLE_BYTES * len(audio)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer).cast("B")
        source = memoryview(self._header)[self._position :] or self._samples(len(target))
        count = min(len(source), len(target))
        target[:count] = source[:count]
        self._position += count
        return count

    def _samples(self, size: int) -> memoryview:
        """Gives about `size` bytes from the current position, which may lie within a sample."""
        start, odd = divmod(min(self._position, self._size) - len(self._header), _SAMPLE_BYTES)
        stop = min(start + min(size // _SAMPLE_BYTES + 1, _MOST_SAMPLES_A_READ), len(self._audio))
        return memoryview(to_pcm16(self._audio.read(start, stop)))[odd:]


def _header(sample_count: int) -> bytes:
    """Has libsndfile write the header, for a file of that length which is one hole.

    It mends a header after the samples, which would keep a WAV from going down a pipe.
    """
    kind = "WAV" if sample_count <= _MOST_PLAIN_SAMPLES else "RF64"
    with TemporaryFile(buffering=0) as file:
        try:
            with soundfile.SoundFile(
                file.fileno(), "w", SAMPLE_RATE, 1, "PCM_16", format=kind, closefd=False
            ) as wav:
                wav.truncate(sample_count)
        except soundfile.LibsndfileError as error:
            raise OSError(f"A temporary file cannot be written: {error.error_string}") from error
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return file.read(size - _SAMPLE_BYTES * sample_count)
