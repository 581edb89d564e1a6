"""Finds the job that an earlier `hibiki submit` made of a recording, so that a repeat makes none.

The first job's Idempotency-Key is a digest of the recording, its name and the options. A job that
takes another's place has a key made from that one's id, so the newest can always be found.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from hibiki_cli.client import ApiError, Client, Job


class FoundJob(NamedTuple):
    job: Job
    # Whether this run made it.
    is_new: bool


def first_key(recording: Path | str, options: Mapping[str, object]) -> str:
    """The key of the first job for a file or a URL."""
    digest = hashlib.sha256()
    if isinstance(recording, Path):
        with recording.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
        recording = recording.name
    # Leaving out what was not asked for keeps the key the same when a release adds an option.
    asked = {name: value for name, value in options.items() if value is not None}
    digest.update(json.dumps([recording, asked], sort_keys=True).encode())
    return f"submit:{digest.hexdigest()}"


def key_after(job_id: str) -> str:
    return f"after:{job_id}"


def join_or_make(
    client: Client, key: str, will_do: Callable[[Job], bool], send: Callable[[str], Job]
) -> FoundJob:
    """Join the newest job under `key`, or retry it if it came to nothing; or else call `send`."""
    newest = None
    while job := client.find(key):
        newest, key = job, key_after(job.id)
    if newest and will_do(newest):
        if newest.output or not newest.ended:
            return FoundJob(newest, is_new=False)
        try:
            return FoundJob(client.retry(newest.id, idempotency_key=key), is_new=True)
        except ApiError as error:
            if error.code not in ("input_missing", "not_found"):
                raise
    return FoundJob(send(key), is_new=True)
