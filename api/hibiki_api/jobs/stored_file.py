"""An object in storage as a seekable file, so that its header can be read without the rest."""

import io
from typing import Any, BinaryIO

from hibiki_jobs.storage import Storage

_BYTES_A_REQUEST = 512 * 1024


class StoredFile(io.RawIOBase):
    def __init__(self, storage: Storage, key: str, size: int) -> None:
        self._storage = storage
        self._key = key
        self._size = size
        self._position = 0

    @classmethod
    def open(cls, storage: Storage, key: str, size: int) -> BinaryIO:
        return io.BufferedReader(cls(storage, key, size), _BYTES_A_REQUEST)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = b"".join(self._storage.read(self._key, self._position, stop))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
