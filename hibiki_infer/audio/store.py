"""Keeps a translation's audio, however long, in little memory."""

import weakref
from bisect import bisect_right
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import NamedTuple

import numpy as np

from hibiki_infer.frames import SAMPLE_RATE, Samples

_SAMPLE_BYTES = np.dtype(np.float32).itemsize
_BYTES_IN_MEMORY = 120 * SAMPLE_RATE * _SAMPLE_BYTES


class _Extent(NamedTuple):
    """Samples `start` to `stop`, which lie in the file from byte `offset` on."""

    start: int
    stop: int
    offset: int


class AudioStore:
    """Holds two minutes of sound in memory, and more in a temporary file that has no name.

    Silence takes no room.
    """

    def __init__(self) -> None:
        self._length = 0
        self._extents: list[_Extent] = []
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append(self, audio: Samples) -> None:
        if audio.any():
            stop = self._length + len(audio)
            self._extents.append(_Extent(self._length, stop, self._file.seek(0, 2)))
            self._file.write(audio.data)
        self._length += len(audio)

    def rewind(self, length: int) -> None:
        """Takes back what was appended since the store had this length."""
        while self._extents and self._extents[-1].start >= length:
            self._file.truncate(self._extents.pop().offset)
        self._length = length

    def read(self, start: int, stop: int) -> Samples:
        audio = np.zeros(stop - start, np.float32)
        first = bisect_right(self._extents, start, key=lambda extent: extent.stop)
        after = bisect_right(self._extents, stop, key=lambda extent: extent.start)
        with self._lock:
            for extent in self._extents[first:after]:
                self._file.seek(extent.offset + max(start - extent.start, 0) * _SAMPLE_BYTES)
                self._file.readinto(audio[max(extent.start - start, 0) : extent.stop - start].data)
        return audio

    def __reduce__(self) -> tuple[type["AudioStore"], tuple[()], object]:
        with self._lock:
            self._file.seek(0)
            return AudioStore, (), (self._length, self._extents.copy(), self._file.read())

    def __setstate__(self, state: tuple[int, list[_Extent], bytes]) -> None:
        self._length, self._extents, sound = state
        self._file.write(sound)
