"""Puts the features together: their components, routes, middleware and background work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import gettempdir

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.concurrency import run_in_threadpool

from hibiki_api.auth.keys import Keyring
from hibiki_api.auth.loopback import LoopbackOnly
from hibiki_api.auth.reloading import keep_keys_current
from hibiki_api.auth.signing import Signer
from hibiki_api.components import Components
from hibiki_api.downloads.downloader import Downloader
from hibiki_api.http.errors import handle_errors
from hibiki_api.http.openapi import DocumentedApi
from hibiki_api.http.queries import refuse_unread_parameters
from hibiki_api.http.shutdown import ShutdownNotice
from hibiki_api.http.spool import Spool
from hibiki_api.jobs import events, listing
from hibiki_api.jobs import routes as jobs
from hibiki_api.jobs.intake import Intake
from hibiki_api.jobs.presenting import JobPresenter
from hibiki_api.jobs.tracking import JobTracker
from hibiki_api.jobs.words import WordFeeds
from hibiki_api.live import routes as live
from hibiki_api.live.relay import Relay
from hibiki_api.openai import routes as openai
from hibiki_api.operations import routes as operations
from hibiki_api.operations.metrics import RequestCounts, RequestObserver
from hibiki_api.page import routes as page
from hibiki_api.results import routes as results
from hibiki_api.results.reading import ResultReader
from hibiki_api.settings import ApiSettings
from hibiki_api.storage import AsyncStorage
from hibiki_api.uploads import routes as uploads
from hibiki_api.usage import routes as usage
from hibiki_api.webhooks import routes as webhooks
from hibiki_api.webhooks.delivery import WebhookSender
from hibiki_jobs.storage import open_storage
from hibiki_jobs.storage.reserve import DiskReserve
from hibiki_jobs.store.durability import warn_unless_durable
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.watcher import Watcher
from hibiki_jobs.sweeper import sweeping


def create_components(settings: ApiSettings) -> Components:
    """Builds each feature's long-lived objects, and gives each the others that it uses."""
    components = Components()
    add = components.add
    add(settings)
    add(settings.keyring())
    store = add(JobStore(settings))
    storage = add(AsyncStorage(open_storage(settings)))
    watcher = add(Watcher(settings))
    signer = add(Signer(store))
    reader = add(ResultReader(storage))
    presenter = add(JobPresenter(signer, reader, settings.link_seconds))
    add(JobTracker(store, watcher))
    add(WordFeeds(store, reader))
    spool = add(Spool(DiskReserve(Path(gettempdir()), settings.disk_reserve_bytes)))
    intake = add(Intake(store, storage, settings.webhook_policy(), settings.download_policy()))
    add(Downloader(settings, store, intake, spool))
    add(WebhookSender(settings, store, watcher, presenter, signer))
    add(Relay(settings, store))
    add(RequestCounts(store))
    return components


def create_app(components: Components) -> FastAPI:
    app = DocumentedApi(
        title="Hibiki",
        summary="Recordings in; English speech, text and subtitles out.",
        version=version("hibiki-mlx"),
        lifespan=_lifespan,
        dependencies=[Depends(refuse_unread_parameters)],
        # Both load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # Its traces would hold URLs, and with them the tokens of links.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.components = components
    for module in (
        jobs,
        listing,
        events,
        results,
        uploads,
        openai,
        live,
        webhooks,
        usage,
        operations,
        page,
    ):
        app.include_router(module.router)
    app.webhooks.include_router(webhooks.outgoing)
    app.mount("/static", page.PageFiles(directory=page.STATIC))
    handle_errors(app)

    app.add_middleware(ShutdownNotice)
    if components[Keyring].empty:
        app.add_middleware(LoopbackOnly)
    else:
        # There are no cookies, so another site can do nothing without a key or a link.
        everything = ["*"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=everything,
            allow_methods=everything,
            allow_headers=everything,
            expose_headers=everything,
        )
    app.add_middleware(RequestObserver, components[RequestCounts])
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Runs the background work for as long as the API serves."""
    components: Components = app.state.components
    store, request_counts = components[JobStore], components[RequestCounts]
    await run_in_threadpool(warn_unless_durable, store)
    with closing(store), sweeping(store, components[AsyncStorage].blocking):
        async with components[Watcher].running(), asyncio.TaskGroup() as group:
            background = (
                components[WebhookSender].run(),
                components[Downloader].run(),
                components[Relay].run(),
                request_counts.keep_flushing(),
                keep_keys_current(components[Keyring], components[ApiSettings]),
            )
            tasks = [group.create_task(work) for work in background]
            yield
            for task in tasks:
                task.cancel()
        await request_counts.flush()
