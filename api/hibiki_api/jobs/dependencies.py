"""What a route asks for to get the job that its path names."""

from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from hibiki_api.auth.dependencies import Credentials, CurrentCaller, LinkToken, current_app
from hibiki_api.auth.signing import Signer
from hibiki_api.components import components_of
from hibiki_api.http.problems import Problem
from hibiki_api.jobs.tracking import JobTracker, found
from hibiki_jobs.record import JobRecord
from hibiki_jobs.store.jobs import JobStore


async def visible_job(request: Request, job_id: str, caller: CurrentCaller) -> JobRecord:
    """The job, if it belongs to the caller's app or the caller is an operator."""
    components = components_of(request)
    tracker = components[JobTracker]
    try:
        return await tracker.get(caller.app, job_id)
    except Problem:
        if not caller.operator:
            raise
    app = await run_in_threadpool(components[JobStore].catalog.app_of, job_id)
    return await tracker.get(found(app), job_id)


async def linked_job(
    request: Request, job_id: str, credentials: Credentials, token: LinkToken
) -> JobRecord:
    """The job, for its app's key or for the signed link to the result that the path ends in."""
    components = components_of(request)
    if token is None:
        app = await current_app(request, credentials)
    else:
        result = request.scope["path"].rpartition("/")[2]
        app = await components[Signer].app_of(token, f"{job_id}/{result}")
    return await components[JobTracker].get(app, job_id)


VisibleJob = Annotated[JobRecord, Depends(visible_job)]
LinkedJob = Annotated[JobRecord, Depends(linked_job)]
