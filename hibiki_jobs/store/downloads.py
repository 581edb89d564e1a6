"""Jobs whose recording is still to be downloaded. They wait on a route that no worker serves."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from hibiki_jobs.record import InputRecord, JobRecord, Submission
from hibiki_jobs.routing import DOWNLOAD_ROUTE
from hibiki_jobs.store.connection import parse_job
from hibiki_jobs.store.jobs import JobStore

# So that one app's slow server holds up no other app.
_DOWNLOADS_AN_APP = 8


@dataclass(frozen=True)
class DownloadClaim:
    job: JobRecord
    token: str
    # Counting this one, and those whose process died.
    tries: int


class DownloadQueue:
    """Each method but `take` answers whether the claim still held."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._lease_seconds = store.settings.lease_seconds

    def take(self, limit: int, running: Mapping[str, int]) -> list[DownloadClaim]:
        """Claims downloads that are due. Each is due again after a lease, unless it is renewed.

        `running` counts the caller's downloads by app.
        """
        token = secrets.token_hex(8)
        taken = self._store.connection.run(
            "take_downloads",
            route=DOWNLOAD_ROUTE,
            each_app=_DOWNLOADS_AN_APP,
            limit=limit,
            running=dict(running),
            token=token,
            seconds=self._lease_seconds,
        )
        return [DownloadClaim(parse_job(view), token, tries) for view, tries in taken]

    def renew(self, claim: DownloadClaim) -> bool:
        return self.put_off(claim, self._lease_seconds)

    def put_off(self, claim: DownloadClaim, seconds: float, *, blameless: bool = False) -> bool:
        """Makes it due in `seconds`. A try that failed through our own fault is not counted."""
        return self._update(claim, due_in=seconds, tries=claim.tries - blameless)

    def fail(self, claim: DownloadClaim, code: str, message: str) -> bool:
        return self._update(claim, error={"code": code, "message": message})

    def finish(self, claim: DownloadClaim, stored: InputRecord) -> bool:
        """Queues the job for the workers, with audio that lies under a reserved key."""
        submission = Submission.model_validate(claim.job.model_dump() | {"input": stored})
        return self._update(
            claim,
            state=self._store.first_state(submission),
            submission=submission.model_dump_json(exclude_none=True),
        )

    def _update(self, claim: DownloadClaim, **change: object) -> bool:
        run = self._store.connection.run
        return bool(run("update_download", id=claim.job.id, token=claim.token, **change))
