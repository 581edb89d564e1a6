"""Where audio and results are kept: an S3 bucket, or a folder on one machine."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from hibiki_jobs.settings import Settings
from hibiki_jobs.storage.base import PresignedPost, Storage
from hibiki_jobs.storage.folder import FolderStorage
from hibiki_jobs.storage.reserve import DiskReserve

__all__ = ["PresignedPost", "Storage", "open_storage"]


def open_storage(settings: Settings) -> Storage:
    url = urlsplit(settings.storage_url)
    if url.scheme == "file":
        return FolderStorage(Path(unquote(url.path)), settings.disk_reserve_bytes)

    from hibiki_jobs.storage.s3 import S3Storage  # boto3 is slow to import

    disk = settings.storage_disk
    reserve = DiskReserve(disk, settings.disk_reserve_bytes) if disk else None
    return S3Storage(
        url.netloc,
        url.path.strip("/"),
        settings.s3_public_url,
        settings.storage_timeout_seconds,
        reserve,
    )
