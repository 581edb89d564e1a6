"""Storage in a bucket of Amazon S3, or of anything that speaks its protocol."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from typing import IO, TYPE_CHECKING
from urllib.parse import urlsplit

import boto3
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.httpsession import URLLib3Session
from botocore.utils import get_environ_proxies
from urllib3 import encode_multipart_formdata

from hibiki_jobs.errors import ObjectMissing, StorageError
from hibiki_jobs.storage.base import CHECK_KEY, CHUNK_BYTES, PresignedPost, Storage
from hibiki_jobs.storage.reserve import DiskReserve

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

MISSING = ("404", "NoSuchKey", "NoSuchVersion")


class S3Storage(Storage):
    """Keeps objects under a bucket's prefix, with boto3's own `AWS_*` variables to reach it."""

    def __init__(
        self,
        bucket: str,
        prefix: str,
        public_url: str | None,
        timeout: float,
        reserve: DiskReserve | None,
    ) -> None:
        super().__init__(reserve)
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self._timeout = timeout
        # What the server has shown of itself. Many have no call with which to ask.
        self._keeps_versions = False
        self._takes_forms: bool | None = None
        with _as_storage_error():
            self._client = _client(timeout)
            self._direct_signer = _regional(self._client, timeout)
            # A signature covers the host, so URLs for clients are signed for the one they dial.
            self._signer = _client(timeout, public_url) if public_url else self._direct_signer

    def put(self, key: str, file: IO[bytes]) -> None:
        # One PUT, not a multipart upload, whose parts would outlive a writer that was killed.
        file.seek(0)
        with _as_storage_error():
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=file)

    def read(self, key: str, start: int = 0, stop: int | None = None) -> Generator[bytes]:
        if stop is not None and stop <= start:
            return
        with _as_storage_error(key):
            if start or stop:
                span = f"bytes={start}-{stop - 1 if stop else ''}"
                found = self._client.get_object(
                    Bucket=self._bucket, Key=self._prefix + key, Range=span
                )
            else:
                found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            with closing(found["Body"]) as body:
                yield from body.iter_chunks(CHUNK_BYTES)

    def size(self, key: str) -> int:
        with _as_storage_error(key):
            found = self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)
        return found["ContentLength"]

    def copy(self, source: str, target: str) -> None:
        with _as_storage_error(source):
            self._client.copy_object(
                Bucket=self._bucket,
                Key=self._prefix + target,
                CopySource={"Bucket": self._bucket, "Key": self._prefix + source},
            )

    def delete(self, keys: Sequence[str]) -> None:
        # One by one: servers disagree on which checksum the batch call needs.
        for key in keys:
            # Google Cloud Storage answers 404 where S3 answers 204.
            with suppress(ObjectMissing), _as_storage_error(key):
                deleted = self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)
                if deleted.get("DeleteMarker"):
                    self._keeps_versions = True
            if self._keeps_versions:
                self._delete_versions(self._prefix + key)

    def ping(self) -> None:
        with _as_storage_error():
            self._client.head_bucket(Bucket=self._bucket)

    def takes_forms(self) -> bool:
        if self._takes_forms is None:
            status = self._try_a_form()
            if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
                self._takes_forms = True
                self.delete([CHECK_KEY])
            elif status == HTTPStatus.NOT_IMPLEMENTED:
                self._takes_forms = False
        # Any other refusal may pass, so it is asked again the next time.
        return bool(self._takes_forms)

    def presign_form(self, key: str, max_bytes: int, seconds: int) -> PresignedPost:
        return self._presign_form(self._signer, key, max_bytes, seconds)

    def presign_put(self, key: str, size: int, seconds: int) -> str:
        target = {"Bucket": self._bucket, "Key": self._prefix + key, "ContentLength": size}
        with _as_storage_error():
            return self._signer.generate_presigned_url("put_object", target, seconds)

    def _delete_versions(self, name: str) -> None:
        """Erases what a versioned bucket has only hidden behind a delete marker."""
        listing = self._client.get_paginator("list_object_versions")
        with _as_storage_error():
            pages = listing.paginate(Bucket=self._bucket, Prefix=name).build_full_result()
        # Markers go last, or the object would come back meanwhile.
        for version in (*pages.get("Versions", ()), *pages.get("DeleteMarkers", ())):
            if version["Key"] == name:
                with suppress(ObjectMissing), _as_storage_error(name):
                    self._client.delete_object(
                        Bucket=self._bucket, Key=name, VersionId=version["VersionId"]
                    )

    def _presign_form(
        self, signer: "S3Client", key: str, max_bytes: int, seconds: int
    ) -> PresignedPost:
        with _as_storage_error():
            post = signer.generate_presigned_post(
                self._bucket,
                self._prefix + key,
                Conditions=[["content-length-range", 1, max_bytes]],
                ExpiresIn=seconds,
            )
        return PresignedPost(post["url"], post["fields"])

    def _try_a_form(self) -> int:
        """Posts one byte as a browser would, and returns the answer's status."""
        url, fields = self._presign_form(self._direct_signer, CHECK_KEY, 1, seconds=900)
        body, media_type = encode_multipart_formdata([*fields.items(), ("file", ("check", b"0"))])
        request = AWSRequest("POST", url, {"Content-Type": media_type}, body).prepare()
        trusted = os.environ.get("AWS_CA_BUNDLE") or True
        http = URLLib3Session(trusted, get_environ_proxies(url), self._timeout)  # type: ignore[arg-type]
        with _as_storage_error(), closing(http):
            return http.send(request).status_code


def _client(timeout: float, endpoint: str | None = None, *, by_host: bool = False) -> "S3Client":
    # On a custom endpoint, botocore addresses buckets by path without being told to.
    config = Config(
        signature_version="s3v4",
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        connect_timeout=min(5, timeout),
        read_timeout=timeout,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=64,
        s3={"addressing_style": "virtual"} if by_host else None,
    )
    # AWS's other tools read AWS_REGION first, but boto3 knows only AWS_DEFAULT_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    return session.client("s3", endpoint_url=endpoint, config=config)


def _regional(client: "S3Client", timeout: float) -> "S3Client":
    """A client that signs for the region's own host. Regions since 2019 refuse the global one."""
    on_aws = (urlsplit(client.meta.endpoint_url).hostname or "").endswith(".amazonaws.com")
    return _client(timeout, by_host=True) if on_aws else client


@contextmanager
def _as_storage_error(key: str | None = None) -> Iterator[None]:
    """Raises boto3's errors as ours. With a `key`, a 404 means that this object is missing."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        if key and isinstance(error, ClientError) and error.response["Error"]["Code"] in MISSING:
            raise ObjectMissing(f"Storage has no object {key}") from error
        raise StorageError(f"Storage is unavailable: {error}") from error
