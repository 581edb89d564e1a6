import fcntl
import os
import shutil
import sys
from io import BytesIO
from types import SimpleNamespace

import httpx
import pytest

from hibiki_jobs.errors import ObjectMissing, StorageError
from hibiki_jobs.settings import Settings
from hibiki_jobs.storage import open_storage
from tests.servers import S3Server

DATA = bytes(range(256)) * 3_000


@pytest.fixture(params=["s3", "folder"])
def either(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("storage")
    return open_storage(Settings(storage_url=(tmp_path / "my files").as_uri()))


def test_objects_are_written_read_copied_and_deleted(either):
    file = BytesIO(DATA)
    file.read(10)
    either.put("inputs/a", file)
    either.copy("inputs/a", "results/b")
    either.delete(["inputs/a", "inputs/never-written"])

    assert either.size("results/b") == len(DATA)
    for start, stop in [(0, None), (0, 1), (5, 300_000), (700_000, None), (9, 9), (9, 10**9)]:
        assert b"".join(either.read("results/b", start, stop)) == DATA[start:stop]
    for use in (either.size, either.read_all, lambda key: either.copy(key, "results/c")):
        with pytest.raises(ObjectMissing):
            use("inputs/a")


def test_a_folder_shows_no_half_written_object_and_deletes_a_dead_writers(tmp_path):
    class Failing(BytesIO):
        def read(self, size):
            raise OSError(28, "No space left on device")

    storage = open_storage(Settings(storage_url=tmp_path.as_uri()))
    with pytest.raises(StorageError, match="No space"):
        storage.put("inputs/a", Failing())
    (tmp_path / "partial" / "b.0123abcd").write_bytes(DATA)
    storage.delete(["inputs/b"])
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_results_may_use_half_of_the_reserve_that_uploads_leave(tmp_path, monkeypatch):
    def with_free(free: int, total: int = 10**12):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free, total=total))

    storage = open_storage(Settings(storage_url=tmp_path.as_uri()))
    with_free(2**30 + 10)
    storage.check_room(10)
    with pytest.raises(StorageError, match="reserve"):
        storage.check_room(11)
    with_free(2**29 + 10)
    storage.put("results/a", BytesIO(bytes(10)))
    with pytest.raises(StorageError, match="reserve"):
        storage.put("results/b", BytesIO(bytes(11)))
    with_free(110, total=1000)
    storage.check_room(10)


def test_on_macos_a_file_and_its_folder_are_flushed_past_the_drives_cache(tmp_path, monkeypatch):
    storage, calls = open_storage(Settings(storage_url=tmp_path.as_uri())), []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        fcntl, "fcntl", lambda file, command: calls.append((os.fstat(file).st_ino, command))
    )
    storage.put("inputs/a", BytesIO(DATA))
    assert calls == [((tmp_path / name).stat().st_ino, 51) for name in ("inputs/a", "inputs")]


@pytest.mark.skipif(not S3Server.is_garage, reason="moto checks no policy")
def test_a_presigned_upload_is_limited_in_size_and_signed_for_the_public_host(settings, s3_server):
    public = f"http://localhost:{s3_server.port}"
    storage = open_storage(settings.model_copy(update={"s3_public_url": public}))
    post = storage.presign_form("uploads/a", 1000, 60)
    assert post.url.startswith(f"{public}/test-")

    def send(size):
        return httpx.post(post.url, data=post.fields, files={"file": DATA[:size]}, trust_env=False)

    assert send(1001).is_client_error
    assert send(1000).is_success
    assert storage.read_all("uploads/a") == DATA[:1000]
