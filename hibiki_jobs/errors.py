"""What the store and storage refuse or cannot do, each with a stable `code`."""


class JobsError(Exception):
    code = "error"


class StoreUnavailable(JobsError):
    """Redis did not answer, or cannot write. The call may or may not have taken effect."""

    code = "store_unavailable"


class StoreFault(JobsError):
    """Redis answered with an error that waiting will not mend, such as a key of the wrong type."""

    code = "internal_error"


class QueueFull(JobsError):
    """The app's queue is at its limit, or Redis is near its memory limit."""

    code = "queue_full"


class IdempotencyConflict(JobsError):
    code = "idempotency_conflict"


class UploadNotFound(JobsError):
    code = "upload_not_found"

    def __str__(self) -> str:
        return "No such upload: it is unknown, expired or already used."


class StorageError(JobsError):
    code = "storage_unavailable"


class ObjectMissing(StorageError):
    """Storage answered, and holds nothing under that key."""

    code = "object_missing"
