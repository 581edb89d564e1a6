"""What every kind of storage can do."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from io import BytesIO
from typing import IO, NamedTuple

from hibiki_jobs.storage.reserve import DiskReserve

CHUNK_BYTES = 256 * 1024
# One fixed key, so that a process that dies during a check leaves nothing to pile up.
CHECK_KEY = "write-check"


class PresignedPost(NamedTuple):
    """Where a client may POST a multipart form: these fields, then `file`."""

    url: str
    fields: dict[str, str]


class Storage(ABC):
    """Keeps objects by key.

    Every method blocks, is thread-safe and may raise `StorageError` or `ObjectMissing`.
    """

    def __init__(self, reserve: DiskReserve | None) -> None:
        self._reserve = reserve

    @abstractmethod
    def put(self, key: str, file: IO[bytes]) -> None:
        """Store a seekable file from its start. The object appears whole or not at all."""

    @abstractmethod
    def read(self, key: str, start: int = 0, stop: int | None = None) -> Generator[bytes]:
        """The bytes from `start` up to `stop`, in chunks. Errors come with the first chunk."""

    @abstractmethod
    def size(self, key: str) -> int: ...

    @abstractmethod
    def copy(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, keys: Sequence[str]) -> None:
        """Erase the objects, with all their versions. A key that holds nothing is not an error."""

    @abstractmethod
    def ping(self) -> None:
        """Check that storage answers, without writing to it."""

    def takes_forms(self) -> bool:
        """Whether clients can POST a form to this storage themselves."""
        return False

    def presign_form(self, key: str, max_bytes: int, seconds: int) -> PresignedPost:
        """Let a client POST up to `max_bytes` to one key, if this storage `takes_forms`."""
        raise NotImplementedError

    def presign_put(self, key: str, size: int, seconds: int) -> str | None:
        """A URL to which a client may PUT exactly `size` bytes. None if clients cannot."""
        return None

    def check_room(self, size: int) -> None:
        """Refuse a new recording that would eat into the disk's reserve."""
        if self._reserve:
            self._reserve.check_upload(size)

    def read_all(self, key: str) -> bytes:
        return b"".join(self.read(key))

    def check_writable(self) -> None:
        self.put(CHECK_KEY, BytesIO(bytes(4096)))
        self.delete([CHECK_KEY])
