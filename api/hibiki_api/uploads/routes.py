"""Opens uploads, and receives those that storage cannot take by itself."""

import time
from datetime import UTC, datetime

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.auth.dependencies import App
from hibiki_api.auth.signing import Signer
from hibiki_api.components import Injected
from hibiki_api.http import bodies
from hibiki_api.http.problems import COMMON_CODES, documented
from hibiki_api.http.urls import BaseUrl
from hibiki_api.settings import ApiSettings
from hibiki_api.storage import AsyncStorage
from hibiki_api.uploads.forms import UploadFields, UploadForm
from hibiki_infer.audio.limits import Limits
from hibiki_jobs.store.jobs import JobStore

router = APIRouter(tags=["Uploads"])


@router.post(
    "/v1/uploads",
    status_code=201,
    openapi_extra=bodies.described(json=UploadFields, required=False),
    responses=documented(*COMMON_CODES, *bodies.CODES, "queue_full", "storage_unavailable"),
)
async def create_upload(
    request: Request,
    app: App,
    base_url: BaseUrl,
    settings: Injected[ApiSettings],
    store: Injected[JobStore],
    storage: Injected[AsyncStorage],
    signer: Injected[Signer],
) -> schemas.Upload:
    """Opens an upload. Send the file to its `url`, then make a job with its `id` as `upload_id`."""
    seconds = settings.link_seconds
    async with bodies.parsed(request, UploadFields) as asked:
        max_bytes = asked.size or settings.max_upload_bytes
    Limits(max_bytes=settings.max_upload_bytes).check_bytes(max_bytes)
    await run_in_threadpool(store.check_room, app)
    await storage.run(storage.blocking.check_room, asked.size or 0)

    expires = int(time.time()) + seconds
    # A transfer that starts just before its URL expires needs time to finish.
    upload = await run_in_threadpool(store.ledger.open_upload, app, 2 * seconds)
    if await storage.run(storage.blocking.takes_forms):
        url, fields = await storage.run(
            storage.blocking.presign_form, upload.key, max_bytes, seconds
        )
    else:
        token = await signer.token(app, f"{upload.id}/{max_bytes}", expires)
        url = f"{base_url}/v1/uploads/{upload.id}?max_bytes={max_bytes}&token={token}"
        fields = {}
    put_url = None
    if asked.size:
        put_url = await storage.run(storage.blocking.presign_put, upload.key, asked.size, seconds)
    return schemas.Upload(
        id=upload.id,
        url=url,
        fields=fields,
        put_url=put_url,
        max_bytes=max_bytes,
        expires_at=datetime.fromtimestamp(expires, UTC),
    )


@router.post(
    "/v1/uploads/{upload_id}",
    status_code=204,
    openapi_extra=bodies.described(multipart=UploadForm),
    responses=documented(
        *bodies.CODES,
        "invalid_link",
        "link_expired",
        "not_found",
        "storage_unavailable",
        "store_unavailable",
        "upload_not_found",
    ),
)
async def receive_upload(
    request: Request,
    upload_id: str,
    max_bytes: int,
    token: str,
    store: Injected[JobStore],
    storage: Injected[AsyncStorage],
    signer: Injected[Signer],
) -> None:
    """Receives a file at an upload's `url`, when storage takes no forms by itself."""
    app = request.state.app = await signer.app_of(token, f"{upload_id}/{max_bytes}")
    key = await run_in_threadpool(store.ledger.upload_key, app, upload_id)
    async with bodies.parsed(request, UploadForm, max_bytes) as form:
        Limits(max_bytes=max_bytes).check_bytes(form.file.size or 0)
        await storage.run(storage.blocking.check_room, form.file.size or 0)
        await storage.run(storage.blocking.put, key, form.file.file)
