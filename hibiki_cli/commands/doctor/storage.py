"""The doctor's check that storage allows everything that the API and the workers do with it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO
from secrets import token_hex

from hibiki_cli.commands.doctor.faults import LOCAL_NETWORK, failure
from hibiki_cli.commands.doctor.finding import Finding
from hibiki_jobs.errors import JobsError, ObjectMissing
from hibiki_jobs.settings import Settings
from hibiki_jobs.storage import Storage, open_storage
from hibiki_jobs.storage.base import CHECK_KEY


def _fixes(permission: str) -> dict[tuple[str, ...], str]:
    return {
        ("errno 65]",): LOCAL_NETWORK,
        ("nosuchbucket",): "Create the bucket, or correct HIBIKI_STORAGE_URL.",
        ("skewed", "date is too old"): "Set this machine's clock.",
        ("quota", "no space"): "Free some space, or lower HIBIKI_RETENTION_SECONDS.",
        ("locationconstraint", "authorizationheadermalformed", "permanentredirect"): (
            "Set AWS_REGION to the bucket's region."
        ),
        ("credentials", "accessdenied", "accesskey", "signature", "forbidden"): (
            f"Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a key that has {permission}. "
            "The whole policy is under 'Storage services' in docs/operations.md."
        ),
        ("endpoint",): "Check AWS_ENDPOINT_URL, that the server is running, and any firewall.",
        ("",): "Check HIBIKI_STORAGE_URL, and that this user may write there.",
    }


def check_storage(settings: Settings) -> Iterator[Finding]:
    needed = "access to the bucket"
    try:
        storage = open_storage(settings)
        for permission, step in _steps(storage):
            needed = permission
            step()
        takes_forms = storage.takes_forms()
    except (JobsError, ValueError) as error:  # boto3 raises ValueError for a malformed endpoint
        yield failure("Storage", error, _fixes(needed))
        return
    yield Finding("ok", "Storage", f"wrote, read, copied and erased in {settings.storage_url}")
    route = "straight to the bucket" if takes_forms else "through the API"
    yield Finding("ok", "Uploads", f"forms go {route}")


def _steps(storage: Storage) -> list[tuple[str, Callable[[], object]]]:
    """Each kind of request that the service makes, with what it needs on AWS."""
    # Random, since several machines may be checked at once.
    key, copy, absent = (f"{CHECK_KEY}-{token_hex(4)}" for _ in range(3))

    def miss() -> None:
        with suppress(ObjectMissing):
            storage.size(absent)

    erasing = (
        "s3:DeleteObject and, if the bucket keeps versions, "
        "s3:ListBucketVersions and s3:DeleteObjectVersion"
    )
    return [
        ("s3:PutObject", lambda: storage.put(key, BytesIO(bytes(4096)))),
        ("s3:GetObject", lambda: storage.read_all(key)),
        ("s3:GetObject and s3:PutObject", lambda: storage.copy(key, copy)),
        (erasing, lambda: storage.delete([key, copy])),
        ("s3:ListBucket, which /readyz needs", storage.ping),
        ("s3:ListBucket, without which a missing object is a 403", miss),
    ]
