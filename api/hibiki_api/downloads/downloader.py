"""Downloads the recordings that jobs name by URL. Their state is in the store, so any process can.

A recording is then checked and stored like an upload. So workers need no way out to the internet,
a slow server takes none of their time, and a link that expires cannot fail a job that is resumed.
"""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile

from starlette.concurrency import run_in_threadpool

from hibiki_api.http.problems import Problem
from hibiki_api.http.spool import Spool
from hibiki_api.jobs.intake import Intake
from hibiki_api.settings import ApiSettings
from hibiki_api.waiting import until
from hibiki_infer.errors import InputError
from hibiki_jobs.downloading import MOST_TRIES, DownloadError, download
from hibiki_jobs.errors import JobsError, StoreUnavailable
from hibiki_jobs.guarded_transport import GuardedTransport
from hibiki_jobs.store.downloads import DownloadClaim, DownloadQueue
from hibiki_jobs.store.jobs import JobStore

log = logging.getLogger(__name__)

_MOST_IN_FLIGHT = 64
_POLL_SECONDS = 1
# How long a download waits when this service, and not its URL, is the trouble.
_OUTAGE_SECONDS = 15
_NO_ROOM_SECONDS = 300


class Downloader:
    def __init__(
        self, settings: ApiSettings, store: JobStore, intake: Intake, spool: Spool
    ) -> None:
        self._settings = settings
        self._policy = settings.download_policy()
        self._queue = DownloadQueue(store)
        self._intake = intake
        self._spool = spool
        self._wake = asyncio.Event()

    def wake(self) -> None:
        """Looks for work now, and not at the next poll."""
        self._wake.set()

    async def run(self) -> None:
        """Downloads until canceled. One that is cut short comes due again by itself."""
        # The app of each download that is under way.
        running: dict[asyncio.Task[None], str] = {}
        poll_seconds = min(_POLL_SECONDS, self._settings.download_retry_seconds)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._wake.clear()
                for claim in await self._take(Counter(running.values())):
                    task = tasks.create_task(self._while_claimed(claim))
                    running[task] = claim.job.app
                    task.add_done_callback(running.pop)
                    task.add_done_callback(lambda _: self.wake())
                await until(self._wake, poll_seconds)

    async def _take(self, running: Counter[str]) -> list[DownloadClaim]:
        room = _MOST_IN_FLIGHT - running.total()
        try:
            return await run_in_threadpool(self._queue.take, room, running)
        except JobsError:
            return []

    async def _while_claimed(self, claim: DownloadClaim) -> None:
        """Runs one try and renews its claim. The try stops if the job is canceled or deleted."""
        attempt = asyncio.create_task(self._fetch(claim))
        try:
            while not (await asyncio.wait([attempt], timeout=self._settings.renewal_seconds))[0]:
                with suppress(StoreUnavailable):
                    if not await run_in_threadpool(self._queue.renew, claim):
                        return
            if error := attempt.exception():
                await run_in_threadpool(self._settle, claim, error)
        except JobsError as error:
            log.warning("put off a download: %s", error, extra={"job_id": claim.job.id})
        finally:
            attempt.cancel()

    async def _fetch(self, claim: DownloadClaim) -> None:
        if claim.tries > MOST_TRIES:
            raise DownloadError("The download was cut short too many times.")
        job, settings = claim.job, self._settings
        assert job.input.download_url
        with TemporaryFile() as file, self._spool.holding(job.app, 0) as grow_to:

            async def write(chunk: bytes) -> None:
                grow_to(file.tell() + len(chunk))
                await run_in_threadpool(file.write, chunk)

            await download(
                job.input.download_url,
                write,
                max_bytes=settings.max_upload_bytes,
                max_seconds=settings.download_seconds,
                transport=GuardedTransport(self._policy),
            )
            await self._intake.accept_download(job, file, partial(self._queue.finish, claim))
        log.info("downloaded a recording", extra={"job_id": job.id})

    def _settle(self, claim: DownloadClaim, error: BaseException) -> None:
        """Fails the job, or has it tried again."""
        about = {"job_id": claim.job.id}
        if not isinstance(error, DownloadError | InputError | JobsError | Problem | OSError):
            log.error("a download crashed", exc_info=error, extra=about)
            return
        log.warning("could not download a recording: %s", error, extra=about)
        if isinstance(error, DownloadError) and (
            pause := error.retry_in(claim.tries, self._settings.download_retry_seconds)
        ):
            self._queue.put_off(claim, pause)
        elif isinstance(error, DownloadError | InputError):
            self._queue.fail(claim, error.code, str(error))
        elif isinstance(error, Problem) and error.document.code == "storage_unavailable":
            # The file alone is too much for this disk, which may never change.
            if claim.tries < MOST_TRIES:
                self._queue.put_off(claim, _NO_ROOM_SECONDS)
            else:
                self._queue.fail(claim, error.document.code, str(error))
        else:
            self._queue.put_off(claim, _OUTAGE_SECONDS, blameless=True)
