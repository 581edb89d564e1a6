"""Sends the webhooks that are due. Their state is in the store, so any API process can."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

import httpx2
import standardwebhooks
from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.auth.signing import Signer
from hibiki_api.jobs.presenting import JobPresenter
from hibiki_api.settings import ApiSettings
from hibiki_api.waiting import until
from hibiki_jobs.addresses import AddressRefused
from hibiki_jobs.errors import JobsError, StoreUnavailable
from hibiki_jobs.guarded_transport import GuardedTransport
from hibiki_jobs.record import JobRecord, WebhookRecord
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.watcher import WEBHOOKS, Watcher

log = logging.getLogger(__name__)

# With the default first wait of 5 s, the tries span 30 hours.
MAX_ATTEMPTS = 9
_BACKOFF = 4
# One app gets at most half of these.
_MAX_IN_FLIGHT = 200
_POLL_SECONDS = 1
_CONNECT_SECONDS = 5


class WebhookSender:
    def __init__(
        self,
        settings: ApiSettings,
        store: JobStore,
        watcher: Watcher,
        presenter: JobPresenter,
        signer: Signer,
    ) -> None:
        self._settings = settings
        self._store = store
        self._watcher = watcher
        self._presenter = presenter
        self._signer = signer

    async def run(self) -> None:
        """Sends webhooks until canceled. One that is cut short comes due again by itself."""
        sending: dict[asyncio.Task[None], str] = {}
        poll_seconds = min(_POLL_SECONDS, self._settings.webhook_retry_seconds)
        http = httpx2.AsyncClient(transport=GuardedTransport(self._settings.webhook_policy()))
        async with http, asyncio.TaskGroup() as tasks:
            with self._watcher.watch(WEBHOOKS) as wake:
                while True:
                    wake.clear()
                    for job in await self._take_due(Counter(sending.values())):
                        task = tasks.create_task(self._deliver(http, job))
                        sending[task] = job.app
                        task.add_done_callback(sending.pop)
                        task.add_done_callback(lambda _: wake.set())
                    await until(wake, poll_seconds)

    async def _take_due(self, sending: Counter[str]) -> list[JobRecord]:
        """The webhooks to send next, given how many calls each app has under way."""
        seconds = self._settings.webhook_timeout_seconds + self._settings.lease_seconds
        with suppress(StoreUnavailable):
            if free := _MAX_IN_FLIGHT - sending.total():
                return await run_in_threadpool(
                    self._store.take_due_webhooks, free, seconds, sending
                )
        return []

    async def _deliver(self, http: httpx2.AsyncClient, job: JobRecord) -> None:
        try:
            webhook = await self._attempt(http, job)
            backoff = self._settings.webhook_retry_seconds * _BACKOFF ** (webhook.attempts - 1)
            retry_in = backoff if webhook.status == "pending" else None
            await run_in_threadpool(self._store.record_webhook, job.id, webhook, retry_in)
            log.info("called a webhook", extra={"job_id": job.id, "webhook": webhook.model_dump()})
        except JobsError as error:
            log.warning("put off a webhook: %s", error, extra={"job_id": job.id})
        except Exception:
            log.exception("could not call a webhook", extra={"job_id": job.id})

    async def _attempt(self, http: httpx2.AsyncClient, job: JobRecord) -> WebhookRecord:
        assert job.webhook and job.webhook_url
        shown = await self._presenter.present(job, self._settings.public_url or job.base_url or "")
        event = schemas.WebhookEvent.model_validate(
            {"type": f"job.{job.status}", "timestamp": job.completed_at, "data": shown}
        )
        body = event.model_dump_json().encode()
        headers = _signed(await self._signer.webhook_secret(job.app), f"msg_{job.id}", body)

        status, error, hopeless = None, None, False
        timeout = self._settings.webhook_timeout_seconds
        try:
            async with asyncio.timeout(timeout):
                status = await _post(http, job.webhook_url, headers, body)
            if not httpx2.codes.is_success(status):
                error, hopeless = f"The receiver answered {status}.", status == httpx2.codes.GONE
        except AddressRefused as refusal:
            error, hopeless = f"Refused: {refusal}.", True
        except TimeoutError:
            error = f"No answer within {timeout:g} s."
        except (httpx2.HTTPError, OSError, UnicodeError) as failure:
            error = f"Could not reach the receiver: {failure or type(failure).__name__}"

        attempts = job.webhook.attempts + 1
        given_up = hopeless or attempts >= MAX_ATTEMPTS
        return WebhookRecord(
            status="delivered" if error is None else "failed" if given_up else "pending",
            attempts=attempts,
            last_attempt_at=time.time(),
            response_status=status,
            error=error,
        )


def _signed(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    now = datetime.now(UTC)
    return {
        "content-type": "application/json",
        "user-agent": "hibiki",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(message_id, now, body),
    }


async def _post(http: httpx2.AsyncClient, url: str, headers: dict[str, str], body: bytes) -> int:
    """Returns the answer's status, and never reads its body."""
    # Not through the client's `build_request`, which would add the cookies of earlier receivers.
    timeouts = {"timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()}
    request = httpx2.Request("POST", url, headers=headers, content=body, extensions=timeouts)
    response = await http.send(request, stream=True)
    await response.aclose()
    return response.status_code
