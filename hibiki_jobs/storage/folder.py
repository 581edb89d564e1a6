"""Storage in a folder, for a service on one machine."""

import glob
import os
import secrets
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hibiki_common.files import sync_to_disk
from hibiki_jobs.errors import ObjectMissing, StorageError
from hibiki_jobs.storage.base import CHUNK_BYTES, Storage
from hibiki_jobs.storage.reserve import DiskReserve


class FolderStorage(Storage):
    def __init__(self, root: Path, reserve_bytes: int | None) -> None:
        self._disk = DiskReserve(root, reserve_bytes)
        super().__init__(self._disk)
        self._root = root
        # Unfinished writes, named after their keys so that `delete` finds a dead writer's.
        self._partials = root / "partial"

    def put(self, key: str, file: IO[bytes]) -> None:
        path = self._root / key
        partial = self._partials / f"{path.name}.{secrets.token_hex(4)}"
        with _as_storage_error():
            self.ping()
            path.parent.mkdir(exist_ok=True)
            try:
                with partial.open("wb") as target:
                    file.seek(0)
                    while chunk := file.read(CHUNK_BYTES):
                        # At every chunk, since others write to this disk meanwhile.
                        self._disk.check_result(len(chunk))
                        target.write(chunk)
                _sync(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _sync(path.parent)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Generator[bytes]:
        with _as_storage_error(key), (self._root / key).open("rb") as file:
            end = os.fstat(file.fileno()).st_size if stop is None else stop
            file.seek(start)
            while chunk := file.read(max(0, min(CHUNK_BYTES, end - file.tell()))):
                yield chunk

    def size(self, key: str) -> int:
        with _as_storage_error(key):
            return (self._root / key).stat().st_size

    def copy(self, source: str, target: str) -> None:
        with _as_storage_error(source), (self._root / source).open("rb") as file:
            self.put(target, file)

    def delete(self, keys: Sequence[str]) -> None:
        with _as_storage_error():
            for path in (self._root / key for key in keys):
                for file in (path, *self._partials.glob(f"{glob.escape(path.name)}.????????")):
                    file.unlink(missing_ok=True)

    def ping(self) -> None:
        with _as_storage_error():
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._partials.mkdir(exist_ok=True)

    def check_room(self, size: int) -> None:
        self.ping()
        super().check_room(size)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_to_disk(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _as_storage_error(reading: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if reading and isinstance(error, FileNotFoundError):
            raise ObjectMissing(f"Storage has no object {reading}") from error
        raise StorageError(f"Storage is unavailable: {error}") from error
